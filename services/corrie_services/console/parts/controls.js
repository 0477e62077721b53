// A page's heading, and the ways of choosing what it shows.

import { h } from "../dom.js";

export const pageHeader = (title, summary, ...tools) =>
  h("header.page", h("div.grow", h("h1", title), summary && h("p", summary)), tools);

/** Each tab has a `title`, says whether it `isCurrent`, and has its link's attributes. */
export const tabs = (label, all) =>
  h("nav.tabs", { "aria-label": label },
    all.map(({ title, isCurrent, ...attributes }) => h("a", { ...attributes, "aria-current": isCurrent && "page" }, title)),
  );

/** From `root` down to `folder`, which is empty or ends in a slash. `inside(folder)` gives an address. */
export function breadcrumb(root, folder, inside) {
  const names = folder.split("/").slice(0, -1);
  const step = (name, depth) => {
    const href = inside(names.slice(0, depth).map((each) => `${each}/`).join(""));
    return h("li", h("a", { href, "aria-current": depth === names.length && "location" }, name));
  };
  return h("nav.breadcrumb", { "aria-label": "Folders" }, h("ol", [root, ...names].map(step)));
}

/** `choices` are labels by value. */
export const options = (choices, chosen) =>
  Object.entries(choices).map(([value, label]) => h("option", { value, selected: value === chosen }, label));

/** The same as radio buttons, side by side. */
export const toggle = (name, choices, chosen, choose) =>
  h("div.switch", { role: "radiogroup", "aria-label": name, onchange: ({ target }) => choose(target.value) },
    Object.entries(choices).map(([value, label]) =>
      h("label", h("input", { type: "radio", name, value, checked: value === chosen }), label)),
  );
