// What every kind of entry has: a heading, tabs, a way to SQL, and pages.

import { call } from "../../api.js";
import { fill, h } from "../../dom.js";
import { icon } from "../../parts/icons.js";
import { pager } from "../../parts/paging.js";
import { load } from "../../parts/states.js";
import { amend, here, link } from "../../place.js";

/** `list` is where the server's contents of a ref have their names. */
export const KINDS = {
  table: { title: "Tables", noun: "table", list: "tables", icon: "sql" },
  view: { title: "Views", noun: "view", list: "views", icon: "view" },
  files: { title: "Files", noun: "set of files", list: "files", icon: "folder" },
  dataset: { title: "Datasets", noun: "dataset", list: "datasets", icon: "dataset" },
  corpus: { noun: "corpus", list: "corpora" },
};

export const literal = (text) => `'${text.replaceAll("'", "''")}'`;

export const select = ({ commit, signal }, query, max_rows) =>
  call("POST", "v1/sql", { json: { query, ref: commit, max_rows }, signal });

export const sqlLink = (q) => h("a.button", { href: link({ page: "sql", q }) }, icon("sql"), "Open in SQL");

/** `tabs` are async functions by title. `facts` are the line under the name, and may be filled later. */
export function entryFrame({ kind, name, tab, isNamed }, { facts, action, notes }, tabs) {
  const titles = Object.keys(tabs);
  const current = titles.find((title) => title.toLowerCase() === tab) ?? titles[0];
  const tabLink = (title, index) =>
    h("a", {
      href: link({ page: "data", [kind]: name, tab: index > 0 && title.toLowerCase() }),
      "aria-current": title === current && "true",
      "data-first": isNamed && title === current,
    }, title);
  const body = h("div.tab");
  load(body, tabs[current]);
  return h("section.entry", { "aria-label": `${name}, ${KINDS[kind].noun}` },
    h("header.bar",
      h("div.grow", h("h2", name), h("p.facts", facts.filter(Boolean).map((fact) => h("span", fact)))),
      action,
    ),
    notes,
    h("nav.tabs", { "aria-label": `Parts of ${name}` }, titles.map(tabLink)),
    body,
  );
}

/**
 * A listing whose page is `after` in the address. `read(after, signal)` gives `{content, next}`, and its
 * signal aborts when that page is left. The result's `show` reads the address again.
 */
export function paged({ signal }, read) {
  // It turns in place, so that the pages are of one commit, and what was counted is not counted again.
  const onclick = (event) => {
    if (!event.target.href || event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    amend({ after: new URLSearchParams(event.target.hash.split("?")[1]).get("after") });
    show();
    items.focus();
  };
  const [items, links] = [h("div", { tabindex: -1 }), h("div", { onclick })];
  let turn = new AbortController();

  function show() {
    turn.abort();
    const own = AbortSignal.any([signal, (turn = new AbortController()).signal]);
    fill(links);
    load(items, async () => {
      const { content, next } = await read(here().after, own);
      own.throwIfAborted();
      fill(links, pager(next));
      return content;
    });
  }

  show();
  return { element: h("div", items, links), show };
}
