// Modal dialogs. The browser keeps the focus inside, and closes them on Escape.

import { fill, h } from "../dom.js";
import { icon } from "./icons.js";
import { failure, toast } from "./states.js";

export function openDialog(selector, title, ...content) {
  const dialog = h(selector, { "aria-label": title, onclose: () => dialog.remove() },
    h("header",
      h("h2", title),
      h("button.quiet", { type: "button", "aria-label": "Close", onclick: () => dialog.close() }, icon("close")),
    ),
    content,
  );
  document.body.append(dialog);
  dialog.showModal();
  return dialog;
}

/**
 * A form that stays open, with the error, until `submit(FormData, signal)` succeeds. The signal
 * aborts when the dialog closes, in whichever way. `explain` renders an error.
 */
export function openForm({ title, verb, danger = false, submit, explain = failure }, ...fields) {
  const closed = new AbortController();
  const errors = h("div");
  const button = h(danger ? "button.danger" : "button.primary", verb);
  const onsubmit = async (event) => {
    event.preventDefault();
    if (button.ariaBusy) return;
    button.ariaBusy = "true";
    fill(errors);
    await submit(new FormData(event.target), closed.signal).then(
      () => dialog.close(),
      (error) => (dialog.open ? fill(errors, explain(error)) : toast(error.message, "failed")),
    );
    button.ariaBusy = null;
  };
  const cancel = h("button", { type: "button", onclick: () => dialog.close() }, "Cancel");
  const dialog = openDialog("dialog", title, h("form", { onsubmit }, fields, errors, h("footer", cancel, button)));
  dialog.addEventListener("close", () => closed.abort());
  (dialog.querySelector("input, select") ?? cancel).focus();
  return dialog;
}

export const field = (label, input, hint) =>
  h("div.field", h("label", h("span", label), input), hint && h("small", hint));
