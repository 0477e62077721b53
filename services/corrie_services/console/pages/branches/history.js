// The commits that led to a ref.

import { get, url } from "../../api.js";
import { h } from "../../dom.js";
import { ago, commit } from "../../format.js";
import { load } from "../../parts/states.js";
import { link } from "../../place.js";

const AT_A_TIME = 30;

export const commitLink = (id) =>
  h("a", { href: link({ page: "branches", ref: id.slice(0, 12) }), title: "Show this commit" }, commit(id));

/** `marked` may promise the `ids` of some commits, and a `label` for them. */
export function history(ref, marked) {
  const body = h("div", { tabindex: -1 });
  async function render(limit) {
    const [{ commits }, marks] = await Promise.all([get(url`v1/refs/${ref}/log`, { limit }), marked]);
    const entry = ({ id, message, author, time, parents }) =>
      h(parents.length > 1 ? "li.merge" : "li",
        h("div.grow",
          h("p", message),
          h("small", `${author} · `, ago(time), " ", marks?.ids?.includes(id) && h("span.chip", marks.label)),
        ),
        commitLink(id),
      );
    async function older() {
      await load(body, () => render(limit * 2));
      (body.querySelectorAll("li a")[limit] ?? body).focus();
    }
    const more = commits.length === limit && h("button.more", { onclick: older }, "Show older");
    return [h("ol.history", commits.map(entry)), more];
  }
  load(body, () => render(AT_A_TIME));
  return h("section.card", { "aria-label": "History" }, h("header", h("h2", `History of ${ref}`)), body);
}
