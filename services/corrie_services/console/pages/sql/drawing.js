// Observable Plot's marks and layout for a chosen chart. Its data are the indexes of rows.

import * as Plot from "../../vendor/plot.js";
import { categoryAxis, DAY, LETTER, longest, numberAxis, shorten, timeAxis } from "./axes.js";

const HEIGHT = 340;
const MOST_IN_LEGEND = 30;
const AXES = { category: categoryAxis, time: timeAxis, number: numberAxis };

export function draw({ x, y, by, kind }, rows, width) {
  const groups = by ? [...new Set(rows.map((row) => by.labels[row]))] : [];
  // The same query can give its rows in another order, and a group must keep its colour.
  groups.sort(new Intl.Collator("en", { numeric: true }).compare);
  // By number, since Plot would take a name such as "yellow" for its colour.
  const ranks = new Map(groups.map((name, rank) => [name, rank]));
  const group = by && ((row) => ranks.get(by.labels[row]));
  const told = [...new Set([x, by, y])].filter(Boolean);
  const tip = {
    title: (row) => told.map(({ name, labels }) => `${name}: ${labels[row]}`).join("\n"),
    tip: { lineWidth: Math.min(30, width / 16), lineHeight: 1.3, fontSize: 12 },
  };
  const layout = x.scale === "category" && kind !== "Line" ? sideways : upright;
  const figure = Plot.plot({
    className: "plot",
    width,
    color: by && {
      type: "categorical",
      domain: [...groups.keys()],
      scheme: groups.length > 10 ? "sinebow" : "observable10",
      legend: groups.length <= MOST_IN_LEGEND,
      tickFormat: (rank) => groups[rank],
    },
    ...layout({ x, y, kind, group, groups, tip, colour: group ?? "var(--accent)" }, rows, width),
  });
  // The content security policy forbids style elements, so styles/sql.css has their rules.
  for (const style of figure.querySelectorAll("style")) style.remove();
  figure.setAttribute("aria-hidden", "true");
  return figure;
}

/** Categories run down the side, in the result's order, where their names have room. */
function sideways({ x, y, kind, group, groups, tip, colour }, rows, width) {
  const category = (row) => x.labels[row];
  const domain = [...new Set(rows.map(category))];
  const room = Math.min(longest(domain), Math.floor((width * 0.42) / LETTER));
  const names = { type: "band", domain, padding: 0.2, label: null, tickSize: 0, tickFormat: (name) => shorten(name, room) };
  const marginLeft = room * LETTER + 16;
  const amount = numberAxis(y, rows, { zero: kind === "Bars", length: width - marginLeft });
  // Bars of one category lie side by side. A stack would add up what may be averages.
  const dodged = kind === "Bars" && group && rows.length > domain.length;
  const place = dodged ? { fy: category, y: group } : { y: category };
  const scales = dodged
    ? { fy: { ...names, axis: "left" }, y: { type: "band", domain: [...groups.keys()], axis: null } }
    : { y: names };
  return {
    height: domain.length * (dodged ? Math.min(groups.length * 12, 160) + 14 : 26) + 44,
    marginLeft,
    marginTop: 30,
    marginBottom: 14,
    marginRight: amount.width / 2 + 6,
    x: { ...amount.scale, axis: "top", grid: true },
    ...scales,
    marks: kind === "Dots"
      ? [Plot.dot(rows, { ...tip, ...place, x: amount.at, fill: colour, fillOpacity: 0.6 })]
      : [Plot.barX(rows, { ...tip, ...place, x1: 0, x2: amount.at, fill: colour }), Plot.ruleX([0])],
  };
}

function upright(chart, rows, width) {
  const { x, y, kind, group, tip, colour } = chart;
  const amount = numberAxis(y, rows, { zero: kind === "Bars", upright: true });
  const along = AXES[x.scale](x, rows, { length: width - amount.width, tight: kind !== "Dots" });
  const { below = 0 } = along;
  const place = { x: along.at, y: amount.at };
  const { marks, ...span } = {
    Bars: () => columns(chart, rows, place),
    Dots: () => ({
      marks: [Plot.dot(rows, { ...tip, ...place, fill: colour, fillOpacity: 0.6, r: rows.length > 500 ? 2 : 3.5 })],
    }),
    Line: () => ({
      marks: [
        Plot.line(rows.toSorted((a, b) => along.at(a) - along.at(b)), { ...tip, ...place, z: group, stroke: colour }),
        // A point with a gap on both sides has no line to show it.
        Plot.dot(rows, { ...place, fill: colour, r: rows.length > width / 5 ? 0.8 : 2.5 }),
      ],
    }),
  }[kind]();
  return {
    height: HEIGHT + below,
    marginLeft: Math.max(amount.width + 16, below, along.width / 2),
    marginRight: Math.max(along.width / 2, 14) + 6,
    marginBottom: 40 + below,
    x: { ...along.scale, ...span, inset: 6 },
    y: { ...amount.scale, grid: true },
    marks,
  };
}

/** Bars on a continuous axis, where a missing day shows as a gap. They need a wider `domain`. */
function columns({ x, group, groups, tip, colour }, rows, place) {
  const places = [...new Set(rows.map(place.x))].sort((a, b) => a - b);
  const gaps = places.slice(1).map((at, index) => at - places[index]);
  const gap = gaps.length ? Math.min(...gaps) : x.scale === "time" ? DAY : 1;
  const thickness = (gap * 0.8) / (groups.length || 1);
  const x1 = (row) => place.x(row) - gap * 0.4 + (group?.(row) ?? 0) * thickness;
  const box = { x1, x2: (row) => x1(row) + thickness, y1: 0, y2: place.y };
  return {
    domain: [places[0] - gap / 2, places.at(-1) + gap / 2],
    // The outline keeps a bar in sight when it is thinner than a pixel.
    marks: [Plot.rectY(rows, { ...tip, ...box, fill: colour, stroke: colour, strokeWidth: 0.5 }), Plot.ruleY([0])],
  };
}
