// Who is logged in, and what their tags allow. The server decides; this only hides what it refuses.
import { createContext } from "preact";
import { useContext } from "preact/hooks";
import { api, sessionEnded, token } from "./api";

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

export async function logIn(username: string, password: string): Promise<void> {
  const answer = await api.post<{ token: string }>("session", { username, password });
  sessionEnded.set(false);
  token.set(answer.token);
}

export async function logOut(): Promise<void> {
  token.set("");
  await api.delete("session").catch(() => {}); // the cookie is of no use without the token
}
