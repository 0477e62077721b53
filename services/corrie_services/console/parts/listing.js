// A table that a paged route fills, a page at a time.

import { get } from "../api.js";
import { h } from "../dom.js";
import { table } from "./grid.js";
import { action } from "./states.js";

const PAGE = 50;

/**
 * `rows(reply)` draws a page, and `none` stands in for a table without rows. The route's `next` goes
 * back to it as the parameter `cursor`.
 */
export async function listing({ label, head, path, query, rows, none, cursor = "after" }) {
  const fetchPage = (last) =>
    get(path, { ...query, ...(last?.commit && { ref: last.commit }), limit: PAGE, [cursor]: last?.next });
  let page = await fetchPage();
  const first = rows(page);
  if (!first.length) return none;
  const list = table(label, head, first);
  const more = action("button.more", {}, "Show more", async () => {
    page = await fetchPage(page);
    const added = rows(page);
    list.querySelector("tbody").append(...added);
    added[0]?.setAttribute("tabindex", -1);
    (added[0] ?? list).focus({ preventScroll: true });
    if (!page.next) more.remove();
  });
  return [list, page.next && more];
}
