// Lists that the server gives a page at a time. The address's `after` says which page shows.

import { call, pause } from "../api.js";
import { fill, h } from "../dom.js";
import { amend, draft, here, link } from "../place.js";
import { table } from "./grid.js";
import { failure, load, settle } from "./states.js";

const PAGE = 50;
const POLL_MS = 2000;

/**
 * Shows `draw(reply, signal)` for a page of the route at `path`. Its `signal` aborts when that is replaced. The reply's
 * `next` goes back as the parameter `cursor`. A `live` list keeps itself up to date, until `signal` aborts.
 *
 * The result's `show` and `refresh` read the address and `query()` again. The second keeps the old rows meanwhile.
 */
export function paged({ path, query = () => ({}), draw, cursor = "after", signal, live = false }) {
  const [items, links] = [h("div", { tabindex: -1 }), h("div")];
  let [turn, shown] = [new AbortController()];

  /** Null if a later read has begun, or if a poll finds what shows already. */
  async function read(isPoll) {
    turn.abort();
    const own = AbortSignal.any([(turn = new AbortController()).signal, signal].filter(Boolean));
    const asked = { limit: PAGE, ...query(), [cursor]: here().after };
    const reply = await call("GET", path, { query: asked, signal: own }).catch((error) => {
      if (!own.aborted) throw error;
    });
    if (own.aborted) return null;
    const content = h("div", draw(reply, own));
    if (isPoll && content.textContent + reply.next === shown) return null;
    shown = content.textContent + reply.next;
    fill(links, pager(reply.next, turnPage));
    return content;
  }

  function show() {
    shown = undefined;
    fill(links);
    return load(items, read);
  }

  async function refresh(isPoll = false) {
    const content = await read(isPoll).catch((error) => {
      shown = "";
      return failure(error, show);
    });
    if (!content) return;
    const focused = items.contains(document.activeElement) && document.activeElement.ariaLabel;
    settle(items, content);
    [...items.querySelectorAll("[aria-label]")].find(({ ariaLabel }) => ariaLabel === focused)?.focus();
  }

  // In place, so that the rest of the page is not read again, and stays at its commit.
  function turnPage(after) {
    amend({ after });
    show();
    items.focus();
  }

  async function poll() {
    for (await pause(POLL_MS); !signal.aborted; await pause(POLL_MS)) {
      if (!document.hidden && shown !== undefined) await refresh(true);
    }
  }

  show();
  if (live) poll();
  return { element: h("div", items, links), show, refresh: () => refresh() };
}

/** A `paged` table. `rows(reply)` draws a page, and `none` stands in for one without rows. */
export function listing({ label, head, rows, none, ...options }) {
  const copy = (part) => part.cloneNode?.(true) ?? part;
  const draw = (reply) => {
    const drawn = rows(reply);
    // A poll draws a table that may never show, and must not take the cells of the one that does.
    return drawn.length ? table(label, head.map(copy), drawn) : copy(none);
  };
  return paged({ ...options, draw });
}

/** A reply only names the next page, so the way back is remembered. */
function pager(next, turnPage) {
  const [{ after = "" }, trail] = [here(), draft("paging.trail")];
  const previous = trail.get()?.[link({})];
  function step(label, to) {
    function onclick(event) {
      if (to === next) trail.set({ ...trail.get(), [link({ after: next })]: after });
      if (event.ctrlKey || event.metaKey || event.shiftKey) return;
      event.preventDefault();
      turnPage(to);
    }
    return h("a.button", { href: link({ after: to }), onclick }, label);
  }
  return (after || next) && h("nav.pager", { "aria-label": "Paging" },
    after && step("First page", ""),
    after && previous && step("Previous page", previous),
    next && step("Next page", next),
  );
}
