// Tables: one for any list, and one for a query's result.

import { h } from "../dom.js";

export const isNumeric = ({ type }) =>
  /^(U?(TINY|SMALL|BIG|HUGE)INT|U?INTEGER|FLOAT|DOUBLE|DECIMAL\(.*\))$/.test(type);

export const text = (value) => (typeof value === "object" ? JSON.stringify(value) : String(value));

/** The heading of a column that needs none for the eye. */
export const unseen = (name) => h("th", h("span.unseen", name));

/** It scrolls on its own, so it takes the focus and has a name. */
export const table = (label, head, rows) =>
  h("div.table", { tabindex: 0, role: "region", "aria-label": label },
    h("table",
      h("thead", h("tr", head.map((cell) => (cell instanceof Node ? cell : h("th", cell))))),
      h("tbody", rows),
    ),
  );

export function grid({ columns, rows }) {
  const styles = columns.map((column) => (isNumeric(column) ? ".number" : ""));
  const cell = (value, index) => h(`td${styles[index]}`, value === null ? h("i.muted", "NULL") : text(value));
  const head = columns.map(({ name, type }, index) =>
    h(`th${styles[index]}`, h("span", name), h("small", { title: type }, type.toLowerCase())),
  );
  return h("div.grid", table("Result", head, rows.map((row) => h("tr", row.map(cell)))));
}
