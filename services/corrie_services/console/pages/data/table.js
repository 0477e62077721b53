// A table or a view: its size, its columns and its first rows.

import { get, url } from "../../api.js";
import { h } from "../../dom.js";
import { commit, count, size } from "../../format.js";
import { grid, table } from "../../parts/grid.js";
import { relation } from "../../parts/queries.js";
import { entryFrame, select, sqlLink } from "./entry.js";
import { lineage } from "./lineage.js";

const FIRST_ROWS = 50;

export async function tableEntry(entry) {
  const info = await get(url`v1/tables/${entry.name}`, { ref: entry.commit });
  const stale = info.changed_inputs.length > 0 &&
    h("p.warning", `It is out of date: ${info.changed_inputs.join(", ")} changed after it was made.`);
  const shape = [count(info.rows, "row"), count(info.columns.length, "column"), size(info.bytes)];
  const facts = ["Table", ...shape, commit(info.commit)];
  return entryFrame(entry, { facts, action: sqlLink(relation(entry.name)), notes: stale }, {
    Rows: () => firstRows(entry),
    Columns: async () => columnList(info.columns),
    ...(info.query && { Query: async () => queryText(info.query) }),
    Lineage: () => lineage(entry),
  });
}

export async function viewEntry(entry) {
  const info = await get(url`v1/views/${entry.name}`, { ref: entry.commit });
  // A view stores nothing, so its rows are counted by running it. If that fails, Rows says why.
  const rows = h("span");
  select(entry, `select count(*) from ${relation(entry.name)}`).then(
    (reply) => rows.append(count(reply.rows[0][0], "row")),
    () => rows.append("not counted"),
  );
  const columns = async () => {
    const described = await select(entry, `describe ${relation(entry.name)}`);
    return columnList(described.rows.map(([name, type]) => ({ name, type: type.toLowerCase() })));
  };
  return entryFrame(entry, { facts: ["View", rows, commit(info.commit)], action: sqlLink(relation(entry.name)) }, {
    Rows: () => firstRows(entry),
    Columns: columns,
    Query: async () => queryText(info.query),
    Lineage: () => lineage(entry),
  });
}

const queryText = (query) => h("pre.card.query", query.trim());

async function firstRows(entry) {
  const reply = await select(entry, `select * from ${relation(entry.name)}`, FIRST_ROWS);
  return [grid(reply), reply.truncated && h("small", `The first ${FIRST_ROWS} rows.`)];
}

function columnList(columns) {
  const hasFeatures = columns.some((column) => column.feature);
  const row = ({ name, type, feature }) =>
    h("tr", h("td", name), h("td.muted", type), hasFeatures && h("td", feature && h("code", feature)));
  return table("Columns", ["Column", "Type", ...(hasFeatures ? ["Computed as"] : [])], columns.map(row));
}
