#include "cli/perf/line.h"

#include "lib/amqp/table.h"

enum {
    MAX_AWAITED_REPLIES = 100
};

static void on_open(void *context, struct client *client)
{
    struct line *line = context;
    struct slice properties = client_server_properties(client);
    struct slice product = amqp_table_get(properties, SLICE("product"), AMQP_STRING);
    struct slice version = amqp_table_get(properties, SLICE("version"), AMQP_STRING);
    g_snprintf(line->driver->broker, sizeof(line->driver->broker), "%.*s %.*s", SLICE_ARG(product),
               SLICE_ARG(version));
    /* warren's product and version name the broker that it behaves like. */
    struct slice platform = amqp_table_get(properties, SLICE("platform"), AMQP_STRING);
    g_autofree char *own_name = g_strdup_printf("%.*s", SLICE_ARG(platform));
    if (g_str_has_prefix(own_name, "warren "))
        g_strlcpy(line->driver->broker, own_name, sizeof(line->driver->broker));
    line->channel = client_open_channel(client);
}

static void on_method(void *context, uint16_t channel, const struct amqp_method *method)
{
    struct line *line = context;
    struct error error;
    line->driver->heard = true;
    if ((method->id == AMQP_BASIC_ACK || method->id == AMQP_BASIC_NACK) && line->on_confirm) {
        line->on_confirm(line, method);
    } else if (method->id == AMQP_CHANNEL_CLOSE) {
        client_describe_close(method, &error);
        driver_fail(line->driver, "%s", error.text);
    } else if (method->id == AMQP_CONNECTION_BLOCKED) {
        /* An alarm may pass. If it does not, this explains the silence. */
        driver_begin(line->driver, "blocked by the broker: %.*s", SLICE_ARG(method->reply_text));
    } else if (method->id == AMQP_CONNECTION_UNBLOCKED) {
        driver_begin(line->driver, "unblocked again");
    } else if (method->id == AMQP_BASIC_CANCEL) {
        driver_fail(line->driver, "the broker cancelled a consumer; was its queue deleted?");
    } else if (line->on_reply) {
        line->on_reply(line, channel, method);
    } else if (line->awaited_replies == 0) {
        driver_fail(line->driver, "the broker sent %s unasked", amqp_method_name(method->id));
    } else {
        line->awaited_replies--;
        if (method->id == AMQP_QUEUE_DECLARE_OK || method->id == AMQP_QUEUE_DELETE_OK)
            line->messages_counted += method->message_count;
    }
}

static void on_message(void *context, uint16_t channel, const struct client_message *message)
{
    struct line *line = context;
    line->driver->heard = true;
    if (message->method.id != AMQP_BASIC_RETURN && line->on_delivery)
        line->on_delivery(line, channel, message);
    else
        driver_fail(line->driver, "the broker sent %s unasked",
                    amqp_method_name(message->method.id));
}

static void on_drained(void *context)
{
    struct line *line = context;
    if (line->on_drained)
        line->on_drained(line);
}

static void on_closed(void *context, uint16_t reply_code G_GNUC_UNUSED, const struct error *error)
{
    struct line *line = context;
    line->client = NULL;
    line->driver->heard = true;
    if (error)
        driver_fail(line->driver, "%s: %s", client_url_format(&line->driver->options->url).text,
                    error->text);
    else if (line->on_closed)
        line->on_closed(line);
}

void line_connect(struct line *line, struct driver *driver)
{
    static const struct client_handler handler = {.on_open = on_open,
                                                  .on_method = on_method,
                                                  .on_message = on_message,
                                                  .on_drained = on_drained,
                                                  .on_closed = on_closed};
    struct client_options options = {.url = &driver->options->url,
                                     .address = driver->address,
                                     .tls = driver->tls,
                                     .name = "warren-perf",
                                     .timeout_s = driver->timeout_s};
    line->driver = driver;
    line->client = client_connect(driver->loop, &options, &handler, line);
}

bool line_open(struct line *line, struct driver *driver)
{
    line_connect(line, driver);
    line->awaited_replies = 1; /* channel.open_ok */
    return line_settle(line);
}

bool line_open_channel(struct line *line)
{
    line->channel = client_open_channel(line->client);
    if (!line->channel)
        return driver_fail(line->driver, "the broker allows no more channels on a connection");
    line->awaited_replies++;
    return true;
}

static bool await_replies(struct line *line, uint64_t until_left)
{
    while (line->awaited_replies > until_left && driver_turn(line->driver))
        continue;
    return !line->driver->failed;
}

bool line_request(struct line *line, const struct amqp_method *method)
{
    if (!await_replies(line, MAX_AWAITED_REPLIES - 1))
        return false;
    client_send(line->client, line->channel, method);
    line->awaited_replies++;
    return true;
}

bool line_settle(struct line *line)
{
    return await_replies(line, 0);
}

bool line_call(struct line *line, const struct amqp_method *method)
{
    return line_request(line, method) && line_settle(line);
}

bool line_declare_queue(struct line *line, const char *name)
{
    return line_call(line, &(struct amqp_method){.id = AMQP_QUEUE_DECLARE,
                                                 .queue = slice_of_string(name),
                                                 .durable = true});
}

void line_close(struct line *line)
{
    if (!line->driver)
        return;
    if (line->client && !line->driver->failed)
        client_close(line->client);
    while (line->client && driver_turn(line->driver))
        continue;
    if (line->client)
        client_abort(line->client);
    line->client = NULL;
    /* The stream gives borrowed bodies back only now. */
    loop_finish_turn(line->driver->loop);
}
