import { api, exchangePath } from "../core/api";
import { exchangeTitle } from "../core/format";
import { writeValue } from "../core/json";
import type { Named, Table } from "../core/types";
import { type Question, Subject } from "../parts/dialog";
import { Check, LongText, Pairs, Text } from "../parts/fields";

const TEXTS = [
  "content_type",
  "content_encoding",
  "correlation_id",
  "reply_to",
  "expiration",
  "message_id",
  "type",
  "user_id",
  "app_id",
];
const PROPERTIES = [...TEXTS, "priority", "timestamp"];

/** The API would pass over a misspelt name in silence. */
function readProperties(typed: Table): Table {
  return Object.fromEntries(
    Object.entries(typed).map(([name, value]) => {
      if (!PROPERTIES.includes(name))
        throw new Error(`${name} is not a property. These are: ${PROPERTIES.join(", ")}.`);
      return [name, TEXTS.includes(name) && typeof value !== "string" ? writeValue(value) : value];
    }),
  );
}

/** To an exchange, or through the default one to a `queue`. */
export const publish = (exchange: Named, queue?: string): Question => ({
  title: "Publish a message",
  body: (
    <>
      <Subject name={queue ?? exchangeTitle(exchange.name)} />
      {queue === undefined && <Text name="key" label="Routing key" />}
      <LongText name="payload" label="Body" />
      <Check name="base64" label="The body is written in base64" />
      <Check name="persistent" label="Persistent" initial />
      <Pairs name="headers" label="Headers" />
      <Pairs
        name="properties"
        label="Properties"
        suggestions={PROPERTIES}
        hint="Such as content_type, message_id or priority."
      />
    </>
  ),
  submit: "Publish",
  async run(values) {
    const headers = values.pairs("headers");
    const { routed } = await api.post<{ routed: boolean }>(
      `${exchangePath(exchange.vhost, exchange.name)}/publish`,
      {
        routing_key: queue ?? values.text("key"),
        payload: values.text("payload"),
        payload_encoding: values.flag("base64") ? "base64" : "string",
        properties: {
          ...readProperties(values.pairs("properties")),
          delivery_mode: values.flag("persistent") ? 2 : 1,
          headers: Object.keys(headers).length ? headers : undefined,
        },
      },
    );
    if (!routed) throw new Error("No binding matched, so the message reached no queue.");
    return "The message is published.";
  },
});
