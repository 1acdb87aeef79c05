// A form that sends one request at a time, and shows why that failed.
import type { ComponentChildren } from "preact";
import { useLayoutEffect, useRef, useState } from "preact/hooks";
import { Values, ValuesContext } from "./fields";
import { Failure } from "./states";

interface FormProps {
  submit: string;
  run: (values: Values) => Promise<unknown>;
  isDangerous?: boolean;
  cancel?: () => void;
  isInline?: boolean;
  children?: ComponentChildren;
}

/** Fields that send nothing: what stands among them reads them with useValues(). */
export function Draft({ children }: { children: ComponentChildren }) {
  const [values, setValues] = useState(new Values());
  return (
    <form
      onSubmit={(event) => event.preventDefault()}
      onInput={(event) => setValues(new Values(event.currentTarget))}
    >
      <ValuesContext.Provider value={values}>{children}</ValuesContext.Provider>
    </form>
  );
}

export function Form({ submit, run, isDangerous, cancel, isInline, children }: FormProps) {
  const form = useRef<HTMLFormElement>(null);
  const [values, setValues] = useState(new Values());
  const [isBusy, setBusy] = useState(false);
  const [failure, setFailure] = useState("");
  const read = () => new Values(form.current ?? undefined);
  useLayoutEffect(() => setValues(read()), []);

  async function send(event: Event) {
    event.preventDefault();
    if (isBusy) return;
    setBusy(true);
    setFailure("");
    try {
      await run(read());
    } catch (error) {
      setFailure((error as Error).message);
    }
    setBusy(false);
  }

  return (
    <form
      ref={form}
      class={isInline ? "inline" : ""}
      onSubmit={send}
      onInput={() => setValues(read())}
    >
      <div class="fields">
        <ValuesContext.Provider value={values}>{children}</ValuesContext.Provider>
      </div>
      {failure && <Failure reason={failure} />}
      <footer>
        {cancel && (
          <button type="button" onClick={cancel}>
            Cancel
          </button>
        )}
        <button type="submit" class={isDangerous ? "danger" : "primary"} aria-busy={isBusy}>
          {submit}
        </button>
      </footer>
    </form>
  );
}
