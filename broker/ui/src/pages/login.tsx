import { useLayoutEffect } from "preact/hooks";
import { type ApiError, farewell } from "../core/api";
import { logIn } from "../core/session";
import { useStore } from "../core/store";
import { Text, type Values } from "../parts/fields";
import { Form } from "../parts/form";

async function submit(values: Values) {
  try {
    await logIn(values.text("username"), values.text("password"));
  } catch (error) {
    if ((error as ApiError).code !== "not_authorized") throw error;
    throw new Error(
      "Wrong user name or password, or this user may log in only on the broker's own machine.",
    );
  }
}

export function Login() {
  const note = useStore(farewell);
  useLayoutEffect(() => {
    document.title = "Log in · warren";
    document.querySelector("input")?.focus();
  }, []);
  return (
    <main class="login">
      <h1 class="brand">
        <img src="icon.svg" alt="" /> warren
      </h1>
      <div class="card">
        {note && (
          <p class="note plain" role="status">
            {note}
          </p>
        )}
        <Form submit="Log in" run={submit}>
          <Text name="username" label="User name" autocomplete="username" required />
          <Text
            name="password"
            label="Password"
            type="password"
            autocomplete="current-password"
            required
          />
        </Form>
      </div>
    </main>
  );
}
