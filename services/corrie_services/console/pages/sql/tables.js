// The tables and views of a ref, and their columns.

import { post } from "../../api.js";
import { h } from "../../dom.js";
import { relation } from "../../parts/queries.js";
import { load } from "../../parts/states.js";

const FILTER_FROM = 12;

/** A function from a table's name to its `[name, type]` pairs. It asks the server once for each. */
export function describer(ref) {
  const known = new Map();
  async function describe(table) {
    try {
      return (await post("v1/sql", { query: `describe ${relation(table)}`, ref })).rows;
    } catch (error) {
      known.delete(table);
      throw error;
    }
  }
  return (table) => known.get(table) ?? known.set(table, describe(table)).get(table);
}

export function tableList({ names, columnsOf }, open) {
  const outlines = names.map((table) => {
    const body = h("div");
    const columns = async () => [
      h("dl", (await columnsOf(table)).map(([name, type]) => h("div", h("dt", name), h("dd", type.toLowerCase())))),
      h("button.link", { onclick: () => open(table) }, "Show some rows"),
    ];
    return h("details", { ontoggle: () => body.hasChildNodes() || load(body, columns) }, h("summary", table), body);
  });
  const oninput = ({ target }) =>
    names.forEach((name, index) => (outlines[index].hidden = !name.toLowerCase().includes(target.value.toLowerCase())));
  const filter = h("input", { type: "search", "aria-label": "Find a table", placeholder: "Find a table", oninput });
  return h("section.card.list.tables", { "aria-label": "Tables" },
    names.length >= FILTER_FROM && filter,
    outlines,
    !names.length && h("p.muted", "There is no table here that you may read."),
  );
}
