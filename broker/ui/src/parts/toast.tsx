// A brief word on what has just been done.
import { useEffect } from "preact/hooks";
import { Store, useStore } from "../core/store";
import { Name, type Tone } from "./text";

const SHOWN_MS = 6000;

const latest = new Store<{ text: string; tone: Tone } | null>(null);

export const announce = (text: string, tone: Tone = "good") => latest.set({ text, tone });

export function Toast() {
  const toast = useStore(latest);
  useEffect(() => {
    const timer = setTimeout(() => latest.set(null), SHOWN_MS);
    return () => clearTimeout(timer);
  }, [toast]);
  return (
    <div class="toasts" role="status">
      {toast && (
        <p class={`toast ${toast.tone}`}>
          <Name of={toast.text} />
        </p>
      )}
    </div>
  );
}
