// A result's columns as things to plot, and the chart that suits them.

import { isNumeric, text } from "../../parts/grid.js";

export const KINDS = ["Bars", "Line", "Dots"];
export const NO_GROUP = "-";

const MOST_GROUPS = 20;
const ROW = { name: "row", type: "INTEGER" };
const IDENTIFIER = /^(id|index|instant|key|row|rowid)$|[_ ]id$|[a-z](Id|ID)$/;
const CALENDAR = /^"?(year|yr|quarter|month|week|weekday|day|hour|hr|minute|step|epoch)($|"?\()|_(year|month|hour)$/i;
const AGGREGATE = /^(n|cnt|num|count|sum|avg|mean|median)($|[_(])|_(count|sum|avg|mean)$/i;
const PERIOD = /date|day|month|period|^ym$|yyyy/i;
const PACKED_DATE = /^((?:19|20)\d\d)(0[1-9]|1[0-2])(0[1-9]|[12]\d|3[01])?$/;
const ISO_DATE = /^\d{4}-(0[1-9]|1[0-2])(-\d\d)?$/;

/**
 * Each column, with its `scale` (number, time or category), its exact `labels`, and its `values`
 * on that scale. A value that has no place on it, such as NULL or infinity, is NaN.
 */
export function toSeries({ columns, rows }) {
  if (columns.length === 1) {
    // A lone column is drawn against the number of its row.
    return toSeries({ columns: [ROW, ...columns], rows: rows.map((row, index) => [index + 1, ...row]) });
  }
  return columns.map((column, index) => {
    const cells = rows.map((row) => row[index]);
    const labels = cells.map((cell) => (cell === null ? "NULL" : text(cell)));
    const twins = columns.slice(0, index).filter(({ name }) => name === column.name).length;
    const name = twins ? `${column.name} (${twins + 1})` : column.name;
    const category = { scale: "category", values: labels, isClock: column.type === "TIME" };
    return { name, labels, ...(packedDates(column, cells) ?? numbers(column, cells) ?? times(column, cells) ?? category) };
  });
}

/** Months and days that are stored as 201101 or 20110131. As numbers, a year's end would be a long gap. */
function packedDates({ name, type }, cells) {
  if (!/INT/.test(type) || !PERIOD.test(name) || AGGREGATE.test(name)) return null;
  const parts = cells.map((cell) => cell === null ? null : String(cell).match(PACKED_DATE) ?? undefined);
  return parts.includes(undefined) ? null : times({ type: "VARCHAR" }, parts.map((found) => found?.slice(1).filter(Boolean).join("-") ?? null));
}

function numbers(column, cells) {
  if (!isNumeric(column)) return null;
  const values = cells.map((cell) => (cell !== null && Number.isFinite(Number(cell)) ? Number(cell) : NaN));
  const whole = /INT/.test(column.type);
  // Integers past 2^53 arrive as text. Close ones differ only when counted from a near origin.
  if (whole && cells.some((cell) => typeof cell === "string")) {
    const origin = (BigInt(cells.find((cell) => cell !== null)) / 10n ** 9n) * 10n ** 9n;
    const offsets = cells.map((cell) => (cell === null ? NaN : Number(BigInt(cell) - origin)));
    if (!offsets.some((offset) => Math.abs(offset) > 1e12)) return { scale: "number", whole, values, origin, offsets };
  }
  return { scale: "number", whole, values };
}

/** Every time is read and drawn as UTC, so one without a zone shows as written, in any browser. */
function times({ type }, cells) {
  const spelt = type === "VARCHAR" && cells.some(Boolean) && cells.every((cell) => cell === null || ISO_DATE.test(cell));
  if (!spelt && !/^(DATE|TIMESTAMP[^[]*)$/.test(type)) return null;
  const instant = (cell) => (/^\d{4}-[-\dT:.+]+$/.test(cell) ? Date.parse(cell.replace(/(T[\d:.]+)$/, "$1Z")) : NaN);
  const values = cells.map(instant);
  return { scale: "time", values, zoned: type.includes("ZONE") };
}

/** Whether no two rows have the same values in these columns. */
export function identify(...series) {
  const keys = series[0].labels.map((_, row) => JSON.stringify(series.map((each) => each?.labels[row])));
  return new Set(keys).size === keys.length;
}

/** The `x`, `y`, `by` and `kind` that `wanted` names, and a default for each that it does not. */
export function choose(series, wanted) {
  const named = (name, among) => among.find((each) => each.name === name);
  const numeric = series.filter(({ scale }) => scale === "number");
  const isMeasure = (each) => each.scale === "number" && !IDENTIFIER.test(each.name) && !CALENDAR.test(each.name);
  const free = numeric.filter(({ name }) => name !== wanted.x);
  const y = named(wanted.y, numeric) ?? free.findLast(({ name }) => AGGREGATE.test(name))
    ?? free.findLast(isMeasure) ?? free.at(-1) ?? numeric[0];

  const others = series.filter((each) => each !== y);
  const distinct = (each) => new Set(each.labels).size;
  const widest = (among) => among.toSorted((a, b) => distinct(b) - distinct(a))[0];
  const varied = others.filter((each) => distinct(each) > 1);
  const x = named(wanted.x, series)
    ?? varied.find(({ scale }) => scale === "time")
    ?? widest(varied.filter(({ name }) => CALENDAR.test(name)))
    ?? varied.find((each) => !IDENTIFIER.test(each.name))
    ?? others[0];

  const groups = varied
    .filter((each) => each !== x && distinct(each) <= MOST_GROUPS && !identify(each))
    .sort((a, b) => (b.scale === "category") - (a.scale === "category"));
  const suited = groups.find((each) => identify(x, each)) ?? groups.find(({ scale }) => scale === "category");
  const by = wanted.by === NO_GROUP ? undefined : named(wanted.by, series) ?? (identify(x) ? undefined : suited);

  const few = distinct(x) < (x.scale === "time" ? 3 : 5);
  const kind = !identify(x, by) ? "Dots" : x.scale === "category" || few ? "Bars" : "Line";
  return { x, y, by, kind: KINDS.includes(wanted.kind) ? wanted.kind : kind };
}
