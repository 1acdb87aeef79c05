// A warrenctl command to paste into a shell, for what a browser cannot or must not do.
import { visible } from "../core/format";
import { announce } from "./toast";

const quote = (word: string) =>
  /^[\w@%+=:,./-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`;

const copy = (line: string) =>
  navigator.clipboard.writeText(line).then(
    () => announce("The command is copied."),
    ({ message }) => announce(message, "bad"),
  );

/** Words that are false are left out. */
export function Command({ node, words }: { node?: string; words: (string | false)[] }) {
  const all = ["warrenctl", ...(node ? ["-n", node] : []), ...words];
  const line = all
    .filter((word) => word !== false)
    .map((word) => quote(visible(word)))
    .join(" ");
  return (
    <div class="command">
      <code>{line}</code>
      {isSecureContext && (
        <button type="button" class="quiet" onClick={() => copy(line)}>
          Copy
        </button>
      )}
    </div>
  );
}
