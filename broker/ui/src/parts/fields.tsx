// The fields of a form. The browser holds their values, which Values reads by name.
import { type ComponentChildren, createContext } from "preact";
import { useContext, useId, useLayoutEffect, useRef, useState } from "preact/hooks";
import { visible } from "../core/format";
import { parseExactly, readValue, writeValue } from "../core/json";
import { usePlace } from "../core/location";
import { useSession } from "../core/session";
import type { Table } from "../core/types";

export class Values {
  #data: FormData;
  /** An input drops the line breaks of its initial value, which must survive if it is left alone. */
  #initials = new Map<string, string>();

  constructor(form?: HTMLFormElement) {
    this.#data = new FormData(form);
    for (const { name, value, defaultValue } of form?.querySelectorAll("input") ?? [])
      if (value !== defaultValue && value === defaultValue.replace(/[\r\n]/g, ""))
        this.#initials.set(`${name}=${value}`, defaultValue);
  }

  text = (name: string) => this.all(name)[0] ?? "";
  all = (name: string) =>
    this.#data.getAll(name).map((value) => this.#initials.get(`${name}=${value}`) ?? String(value));
  flag = (name: string) => this.#data.has(name);
  file = (name: string) => this.#data.get(name) as File;
  number = (name: string) => (this.text(name) === "" ? undefined : Number(this.text(name)));

  json(name: string): unknown {
    try {
      return parseExactly(this.text(name));
    } catch (error) {
      throw new Error(`The ${name} is not JSON: ${(error as Error).message}`);
    }
  }

  pairs(name: string): Table {
    const values = this.all(`${name}.value`);
    return Object.fromEntries(
      this.all(`${name}.key`).flatMap((key, at) =>
        key ? [[key, readValue(values[at] ?? "")]] : [],
      ),
    );
  }
}

/** The values of the form around it, as they are typed. */
export const ValuesContext = createContext(new Values());
export const useValues = () => useContext(ValuesContext);

interface FieldProps {
  name: string;
  label: string;
  hint?: string;
}

function Field(props: Omit<FieldProps, "name"> & { children: (id: string) => ComponentChildren }) {
  const id = useId();
  return (
    <div class="field">
      <label for={id}>{props.label}</label>
      {props.children(id)}
      {props.hint && <small>{props.hint}</small>}
    </div>
  );
}

interface TextProps extends FieldProps {
  initial?: string | number;
  required?: boolean;
  placeholder?: string;
  type?: "password" | "number" | "file";
  min?: number;
  step?: "any";
  autocomplete?: string;
  suggestions?: string[];
}

export function Text({ label, hint, initial, suggestions, type, ...rest }: TextProps) {
  return (
    <Field label={label} hint={hint}>
      {(id) => (
        <>
          <input
            id={id}
            type={type as "text"}
            defaultValue={initial}
            list={suggestions && `${id}-list`}
            autocomplete="off"
            autocapitalize="off"
            spellcheck={false}
            {...rest}
          />
          {suggestions && <Suggestions id={`${id}-list`} of={suggestions} />}
        </>
      )}
    </Field>
  );
}

function Suggestions({ id, of }: { id: string; of: string[] }) {
  return (
    <datalist id={id}>
      {of.map((value) => (
        <option key={value} value={value} />
      ))}
    </datalist>
  );
}

export function LongText({ name, label, hint, initial }: FieldProps & { initial?: string }) {
  return (
    <Field label={label} hint={hint}>
      {(id) => <textarea id={id} name={name} rows={6} spellcheck={false} defaultValue={initial} />}
    </Field>
  );
}

interface ChoiceProps extends FieldProps {
  /** Each is a value, or a value and its text. */
  options: (string | [string, string])[];
  initial?: string;
  /** For options that may not have arrived yet. */
  required?: boolean;
}

export function Choice({ name, label, hint, options, initial, required }: ChoiceProps) {
  const pairs = options.map((each) => (typeof each === "string" ? [each, each] : each));
  const [chosen, choose] = useState(initial);
  const value = pairs.some(([each]) => each === chosen) ? chosen : pairs[0]?.[0];
  return (
    <Field label={label} hint={hint}>
      {(id) => (
        <select
          id={id}
          name={name}
          value={value}
          required={required}
          onInput={(event) => choose(event.currentTarget.value)}
        >
          {pairs.map(([each, text = ""]) => (
            <option key={each} value={each}>
              {visible(text)}
            </option>
          ))}
        </select>
      )}
    </Field>
  );
}

/** What exists already cannot move to another vhost, so it is `fixed`. */
export function VhostChoice({ fixed }: { fixed?: string }) {
  const { vhosts } = useSession();
  const { query } = usePlace();
  return (
    <Choice name="vhost" label="Vhost" options={fixed ? [fixed] : vhosts} initial={query.vhost} />
  );
}

interface CheckProps extends Omit<FieldProps, "label"> {
  label: ComponentChildren;
  initial?: boolean;
  value?: string;
}

export function Check(props: CheckProps) {
  const { name, label, hint, initial, value = "on" } = props;
  return (
    <label class="check">
      <input type="checkbox" name={name} value={value} defaultChecked={initial} />
      <span>
        {label} {hint && <small>{hint}</small>}
      </span>
    </label>
  );
}

interface PairsProps extends FieldProps {
  initial?: Table;
  suggestions?: string[];
}

/** A table of keys and values. */
export function Pairs({ name, label, hint, initial = {}, suggestions = [] }: PairsProps) {
  const id = useId();
  const box = useRef<HTMLFieldSetElement>(null);
  const [rows, setRows] = useState(() =>
    Object.entries(initial).map(([key, value], at) => ({ at, key, value: writeValue(value) })),
  );
  const earlier = useRef(rows);
  useLayoutEffect(() => {
    if (rows === earlier.current) return;
    const isLonger = rows.length > earlier.current.length;
    const next = isLonger ? ".pair:last-of-type input" : ":scope > button";
    box.current?.querySelector<HTMLElement>(next)?.focus();
    box.current?.dispatchEvent(new Event("input", { bubbles: true }));
    earlier.current = rows;
  }, [rows]);

  const add = () => setRows([...rows, { at: (rows.at(-1)?.at ?? 0) + 1, key: "", value: "" }]);
  return (
    <fieldset class="pairs" ref={box}>
      <legend>{label}</legend>
      {rows.map((row) => (
        <div class="pair" key={row.at}>
          <input
            name={`${name}.key`}
            aria-label="Key"
            placeholder="Key"
            list={id}
            defaultValue={row.key}
            autocomplete="off"
          />
          <input
            name={`${name}.value`}
            aria-label="Value"
            placeholder="Value"
            defaultValue={row.value}
            autocomplete="off"
          />
          <button
            type="button"
            aria-label="Remove"
            onClick={() => setRows(rows.filter((each) => each !== row))}
          >
            ×
          </button>
        </div>
      ))}
      <button type="button" class="quiet" onClick={add}>
        + Add
      </button>
      <Suggestions id={id} of={suggestions} />
      {rows.length > 0 && (
        <small>
          {hint ?? 'Numbers, true, false and [lists] are read as JSON. Write "5" for text.'}
        </small>
      )}
    </fieldset>
  );
}
