// Lists that the server gives a page at a time, and lists that keep themselves up to date.

import { pause } from "../api.js";
import { fill, h } from "../dom.js";
import { draft, here, link } from "../place.js";
import { failure } from "./states.js";

const POLL_MS = 2000;

/** Links to the pages around the address's `after`. A listing only names the next, so the way back is remembered. */
export function pager(next) {
  const [{ after = "" }, trail] = [here(), draft("paging.trail")];
  const previous = trail.get()?.[link({})];
  const remember = () => trail.set({ ...trail.get(), [link({ after: next })]: after });
  return (after || next) && h("nav.pager", { "aria-label": "Paging" },
    after && h("a", { href: link({ after: "" }) }, "First page"),
    after && previous && h("a", { href: link({ after: previous }) }, "Previous page"),
    next && h("a", { href: link({ after: next }), onclick: remember }, "Next page"),
  );
}

/** An element that shows `draw(await read())` until `signal` aborts, and redraws only after a change. */
export async function polled(signal, read, draw) {
  const [errors, list] = [h("div"), h("div")];
  let shown;

  async function refresh() {
    const found = await read();
    fill(errors);
    if (JSON.stringify(found) === shown) return;
    shown = JSON.stringify(found);
    const focused = list.contains(document.activeElement) && document.activeElement.ariaLabel;
    fill(list, draw(found));
    [...list.querySelectorAll("[aria-label]")].find(({ ariaLabel }) => ariaLabel === focused)?.focus();
  }

  async function poll() {
    for (await pause(POLL_MS); !signal.aborted; await pause(POLL_MS)) {
      if (!document.hidden) await refresh().catch((error) => fill(errors, failure(error)));
    }
  }

  await refresh();
  poll();
  return { element: [errors, list], refresh };
}
