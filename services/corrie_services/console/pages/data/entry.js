// What every kind of entry has: a heading, tabs, and a way to SQL.

import { call } from "../../api.js";
import { h } from "../../dom.js";
import { tabs } from "../../parts/controls.js";
import { icon } from "../../parts/icons.js";
import { someRowsOf } from "../../parts/queries.js";
import { load } from "../../parts/states.js";
import { link } from "../../place.js";

/** `list` is where the server's contents of a ref have their names. */
export const KINDS = {
  table: { title: "Tables", noun: "table", list: "tables", icon: "sql" },
  view: { title: "Views", noun: "view", list: "views", icon: "view" },
  files: { title: "Files", noun: "set of files", list: "files", icon: "folder" },
  dataset: { title: "Datasets", noun: "dataset", list: "datasets", icon: "dataset" },
  corpus: { noun: "corpus", list: "corpora" },
};

export const select = ({ commit, signal }, query, max_rows) =>
  call("POST", "v1/sql", { json: { query, ref: commit, max_rows }, signal });

export const sqlLink = (source) =>
  h("a.button", { href: link({ page: "sql", q: someRowsOf(source) }) }, icon("sql"), "Open in SQL");

/** `parts` are async functions by title. `facts` are the line under the name, and may be filled later. */
export function entryFrame({ kind, name, tab, isNamed }, { facts, action, notes }, parts) {
  const titles = Object.keys(parts);
  const current = titles.find((title) => title.toLowerCase() === tab) ?? titles[0];
  const tabOf = (title, index) => ({
    title,
    href: link({ page: "data", [kind]: name, tab: index > 0 && title.toLowerCase() }),
    isCurrent: title === current,
    "data-first": isNamed && title === current,
  });
  const body = h("div.tab");
  load(body, parts[current]);
  return h("section.entry", { "aria-label": `${name}, ${KINDS[kind].noun}` },
    h("header.bar",
      h("div.grow", h("h2", name), h("p.facts", facts.filter(Boolean).map((fact) => h("span", fact)))),
      action,
    ),
    notes,
    tabs(`Parts of ${name}`, titles.map(tabOf)),
    body,
  );
}
