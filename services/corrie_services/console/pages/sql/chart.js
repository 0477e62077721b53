// A chart of one column against another, with a colour for each group. Its choices are in the address.

import { fill, h } from "../../dom.js";
import { count } from "../../format.js";
import { isNumeric } from "../../parts/grid.js";
import { empty } from "../../parts/states.js";
import { amend, here } from "../../place.js";
import { draw } from "./drawing.js";
import { choose, identify, KINDS, NO_GROUP, toSeries } from "./series.js";

const MOST_CATEGORIES = 60;

export function chart(reply) {
  const series = toSeries(reply);
  const numeric = series.filter(({ scale }) => scale === "number");
  if (!reply.columns.some(isNumeric) || !numeric.length || !reply.rows.length) {
    return empty("sql", "Nothing to chart", "A chart needs rows, and a column of numbers.");
  }
  const options = (among) => among.map(({ name }) => h("option", { value: name }, name));
  const select = (name, ...children) => h("select", { name }, children);
  const controls = {
    Kind: select("kind", KINDS.map((kind) => h("option", kind))),
    X: select("x", options(series)),
    Y: select("y", options(numeric)),
    Group: select("by", h("option", { value: NO_GROUP }, "none"), options(series)),
  };
  const [caption, picture, notes] = [h("figcaption"), h("div", { role: "img" }), h("div")];
  let width;

  function redraw() {
    const chosen = choose(series, here());
    const { x, y, by, kind } = chosen;
    const values = { kind, x: x.name, y: y.name, by: by?.name ?? NO_GROUP };
    for (const control of Object.values(controls)) control.value = values[control.name];
    const { rows, remarks } = drawable(chosen);
    if (reply.truncated) {
      remarks.unshift(`Only the first ${count(reply.rows.length, "row")} are drawn. Group them in the query.`);
    }
    picture.ariaLabel = `${y.name} by ${x.name}${x.zoned ? " (UTC)" : ""}${by ? `, for each ${by.name}` : ""}`;
    const times = x.scale === "time" && rows.length > 0 && period(x, rows);
    fill(caption, picture.ariaLabel, h("small", count(rows.length, "row"), times));
    fill(picture, rows.length > 0 && draw(chosen, rows, width));
    fill(notes, remarks.map((remark) => h("p.warning", remark)));
  }

  // It is first drawn once it has a width. A frame later, since drawing changes its height.
  new ResizeObserver(([{ contentRect }]) => {
    if (!contentRect.width || contentRect.width === width) return;
    width = contentRect.width;
    requestAnimationFrame(redraw);
  }).observe(picture);

  const onchange = ({ target }) => {
    amend({ [target.name]: target.value }, { replace: true });
    redraw();
  };
  return [
    h("div.bar", { onchange }, Object.entries(controls).map(([label, control]) => h("label.inline", label, control))),
    notes,
    h("figure.chart", caption, picture),
  ];
}

/** The indexes of the rows to draw, and a remark on each way in which the picture could mislead. */
function drawable({ x, y, by, kind }) {
  const remarks = [];
  let rows = [...x.values.keys()];
  for (const { name, values } of new Set([x, y])) {
    const missing = values.filter(Number.isNaN).length;
    if (missing) remarks.push(`Not drawn: ${count(missing, "row")} where ${name} is NULL or out of range.`);
  }
  // A row with no y stays, as a gap in its line.
  rows = rows.filter((row) => !Number.isNaN(x.values[row]));
  if (x.isClock) rows.sort((a, b) => x.labels[a].localeCompare(x.labels[b], "en"));
  if (x.scale === "category" && kind !== "Line") {
    const categories = [...new Set(rows.map((row) => x.labels[row]))];
    const shown = new Set(categories.slice(0, MOST_CATEGORIES));
    if (shown.size < categories.length) {
      remarks.push(`Only the first ${shown.size} of ${count(categories.length, "value")} of ${x.name} are drawn.`);
    }
    rows = rows.filter((row) => shown.has(x.labels[row]));
  }
  if (kind !== "Dots" && !identify(x, by)) {
    remarks.push(`Several rows have the same ${x.name}, and are not added up. Choose a group, or sum them in the query.`);
  }
  return { rows: rows.some((row) => !Number.isNaN(y.values[row])) ? rows : [], remarks };
}

/** The axis leaves out the year, and even the day, when that does not change. */
function period({ labels, values }, rows) {
  const inOrder = rows.toSorted((a, b) => values[a] - values[b]);
  return `, from ${labels[inOrder[0]]} to ${labels[inOrder.at(-1)]}`;
}
