// Tables: one for any list, and one for a query's result.

import { h } from "../dom.js";

const MOST_UNFOLDED = 3;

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

/** Its first line, or one cell that is out of sight would make its whole row tall. */
function folded(value) {
  const [first, ...rest] = value.replace(/^[\r\n]+/, "").split("\n");
  return rest.some((line) => line.trim()) ? h("details", h("summary", first), rest.join("\n")) : first;
}

export function grid({ columns, rows }) {
  const styles = columns.map((column) => (isNumeric(column) ? ".number" : ""));
  const shown = (value) => (rows.length > MOST_UNFOLDED ? folded(text(value)) : text(value));
  const cell = (value, index) => h(`td${styles[index]}`, value === null ? h("i.muted", "NULL") : shown(value));
  const head = columns.map(({ name, type }, index) =>
    h(`th${styles[index]}`, h("span", name), h("small", { title: type }, type.toLowerCase())),
  );
  return h("div.grid", table("Result", head, rows.map((row) => h("tr", row.map(cell)))));
}
