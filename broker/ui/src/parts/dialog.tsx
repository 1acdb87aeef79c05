// Every change is made through a dialog, which asks first and shows the server's reason on failure.
import type { ComponentChildren } from "preact";
import { useLayoutEffect, useRef, useState } from "preact/hooks";
import { api } from "../core/api";
import { go } from "../core/location";
import { refreshAll } from "../core/resource";
import { Store, useStore } from "../core/store";
import type { Values } from "./fields";
import { Form } from "./form";
import { Name } from "./text";
import { announce } from "./toast";

export interface Question {
  title: string;
  body?: ComponentChildren;
  submit: string;
  isDangerous?: boolean;
  /** Returns what to tell the user. The signal says that they have closed the dialog. */
  run: (values: Values, cancelled: AbortSignal) => Promise<string>;
}

const asked = new Store<Question | null>(null);
const dismiss = () => asked.set(null);
addEventListener("hashchange", dismiss);

interface AskProps {
  label: string;
  look?: "primary" | "quiet" | "risky";
  question: () => Question;
}

/** A button that opens a dialog. */
export function Ask({ label, look, question }: AskProps) {
  return (
    <button type="button" class={look} onClick={() => asked.set(question())}>
      {label}
    </button>
  );
}

interface DeletionProps {
  noun: string;
  name: string;
  /** Its path in the API. */
  target: string;
  consequence?: string;
  /** For the page of the thing itself, which cannot stay. */
  leaveFor?: string;
}

export function Delete({ noun, name, target, consequence, leaveFor }: DeletionProps) {
  const question = (): Question => ({
    title: `Delete this ${noun}?`,
    body: <Subject name={name}>{consequence}</Subject>,
    submit: "Delete",
    isDangerous: true,
    async run() {
      await api.delete(target);
      if (leaveFor) go(leaveFor);
      return `The ${noun} is deleted.`;
    },
  });
  return <Ask label="Delete" look={leaveFor ? "risky" : "quiet"} question={question} />;
}

/** What a question is about, and what will come of it. */
export function Subject({ name, children }: { name: string; children?: ComponentChildren }) {
  return (
    <>
      <p class="subject">
        <Name of={name} />
      </p>
      {children && <p>{children}</p>}
    </>
  );
}

function Dialog({ question }: { question: Question }) {
  const dialog = useRef<HTMLDialogElement>(null);
  const [cancellation] = useState(() => new AbortController());
  useLayoutEffect(() => dialog.current?.showModal(), []);
  const close = () => dialog.current?.close();

  async function run(values: Values) {
    try {
      announce(await question.run(values, cancellation.signal));
      close();
    } catch (error) {
      if (dialog.current?.open) throw error;
      announce((error as Error).message, "bad");
    } finally {
      refreshAll();
    }
  }

  return (
    <dialog
      ref={dialog}
      aria-labelledby="question"
      onClose={() => {
        cancellation.abort();
        if (asked.value === question) dismiss();
      }}
    >
      <h2 id="question">{question.title}</h2>
      <Form submit={question.submit} isDangerous={question.isDangerous} run={run} cancel={close}>
        {question.body}
      </Form>
    </dialog>
  );
}

export function Dialogs() {
  const question = useStore(asked);
  useLayoutEffect(() => dismiss, []);
  return question && <Dialog key={question} question={question} />;
}
