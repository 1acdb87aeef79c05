// A field for the name of something that exists, which suggests names as it is typed.
import { withQuery } from "../core/api";
import { useResource, useSettled } from "../core/resource";
import type { Page } from "../core/types";
import { Text, useValues } from "./fields";

interface NameFieldProps {
  name: string;
  label: string;
  /** The API's list of them; null while that is not known. */
  list: string | null;
}

export function NameField({ name, label, list }: NameFieldProps) {
  const typed = useSettled(useValues().text(name), 150);
  const query = { page: 1, page_size: 20, columns: "name", disable_stats: true, name: typed };
  const { data } = useResource<Page<{ name: string }>>(list && withQuery(list, query), {
    everyMs: 60_000,
  });
  return (
    <Text
      name={name}
      label={label}
      required
      suggestions={data?.items.map((each) => each.name) ?? []}
    />
  );
}
