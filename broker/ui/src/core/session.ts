// Who is logged in, and what their tags allow. The server decides; this only hides what it refuses.
import { createContext } from "preact";
import { useContext } from "preact/hooks";
import { api, farewell, request, token } from "./api";

export type Role = "management" | "policymaker" | "monitoring" | "administrator";

export interface Session {
  name: string;
  tags: string[];
  vhosts: string[];
}

export const SessionContext = createContext<Session>({ name: "", tags: [], vhosts: [] });
export const useSession = () => useContext(SessionContext);

export function hasRole({ tags }: Session, ...anyOf: Role[]): boolean {
  return (
    anyOf.some((role) => role === "management" || tags.includes(role)) ||
    tags.includes("administrator")
  );
}

export const useRole = (...anyOf: Role[]) => hasRole(useSession(), ...anyOf);

let loggingOut = new AbortController();

export async function logIn(username: string, password: string): Promise<void> {
  loggingOut.abort(); // a late answer would remove the new cookie
  const answer = await api.post<{ token: string }>("session", { username, password });
  farewell.set("");
  token.set(answer.token);
}

export async function logOut(): Promise<void> {
  loggingOut = new AbortController();
  const { signal } = loggingOut;
  const ending = request("DELETE", "session", { signal, keepalive: true });
  token.set("");
  await ending.catch(({ message }) => {
    if (!signal.aborted)
      farewell.set(
        `This browser is logged out, but a copy of its session may work until it expires: ${message}`,
      );
  });
}
