// Loading, empty, failed and done: the states that every page shares.

import { fill, h } from "../dom.js";
import { icon } from "./icons.js";

const latest = new WeakMap();

export const waiting = (text = "Loading…") => h("p.waiting", { role: "status" }, text);

export const empty = (symbol, title, ...advice) =>
  h("div.empty", icon(symbol), h("h2", title), h("p", advice));

export const failure = (error, retry, label = "Try again") =>
  h("div.failure", { role: "alert" },
    h(error.message.includes("\n") ? "pre" : "p", error.message),
    retry && h("button", { type: "button", onclick: retry }, label),
  );

/** Shows that `render` is under way, then its result or its error. A later call wins. */
export async function load(container, render, text) {
  const turn = Symbol();
  latest.set(container, turn);
  fill(container, waiting(text));
  const retry = () => load(container, render, text);
  // Trying again cannot help with a request that the server has refused.
  const content = await render().catch((error) => failure(error, !(error.problem?.status < 429) && retry));
  if (latest.get(container) === turn) fill(container, content);
}

/** Shows `content` now, in place of whatever a `load` may still bring. */
export function settle(container, content) {
  latest.delete(container);
  fill(container, content);
}

export function toast(text, kind = "done") {
  const note = h(`p.toast.${kind}`, text);
  document.getElementById("toasts").append(note);
  setTimeout(() => note.remove(), kind === "done" ? 4000 : 10_000);
}

/** A button that ignores clicks while its work runs, and reports a failure. */
export function action(selector, attributes, label, work) {
  const button = h(selector, { type: "button", ...attributes }, label);
  button.addEventListener("click", async () => {
    if (button.ariaBusy) return;
    button.ariaBusy = "true";
    await work(button).catch((error) => error.name === "AbortError" || toast(error.message, "failed"));
    button.ariaBusy = null;
  });
  return button;
}
