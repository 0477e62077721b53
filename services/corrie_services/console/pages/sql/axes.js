// An axis for a column, with as many labels as fit its `length` in pixels. Each gives a row's
// place `at`, Plot's `scale`, and the `width` of its widest label.

import { scaleLinear } from "../../vendor/plot.js";

export const LETTER = 7.2;
export const DAY = 86_400_000;
const MIDNIGHT = "T00:00:00.000Z";
const UNITS = [["year", 365, `-01-01${MIDNIGHT}`], ["month", 30, `-01${MIDNIGHT}`], ["day", 1, MIDNIGHT]];

/** With `zero` it starts there, as bars must. With `tight` it ends at the data, not at round numbers. */
export function numberAxis({ values, offsets, origin, whole }, rows, { length, zero, tight, upright }) {
  const exact = offsets && !zero;
  const at = (row) => (exact ? offsets : values)[row];
  const [low, high] = extent([...rows.map(at), zero ? 0 : NaN]);
  const pad = low < high ? 0 : whole ? 1 : Math.abs(low) / 10 || 1;
  const span = scaleLinear([zero ? low : low - pad, high + pad], [0, 1]);
  const tickFormat = exact ? (tick) => (origin + BigInt(tick)).toLocaleString("en") : rounded(Math.max(-low, high));
  for (let most = upright ? 6 : 10; ; most -= 1) {
    const scale = tight ? span : span.copy().nice(most);
    const ticks = scale.ticks(most).filter((tick) => !whole || Number.isInteger(tick));
    const width = longest(ticks.map(tickFormat)) * LETTER;
    if (upright || most === 1 || ticks.length * (width + 24) < length) {
      return { at, width, scale: { type: "linear", domain: scale.domain(), ticks, tickFormat, label: null } };
    }
  }
}

function rounded(largest) {
  const extreme = largest >= 1e15 || (largest > 0 && largest < 1e-4);
  return new Intl.NumberFormat("en", {
    notation: extreme ? "scientific" : largest >= 1e6 ? "compact" : "standard",
    maximumSignificantDigits: 15,
    useGrouping: largest >= 1e4, // A year has no comma.
  }).format;
}

export function timeAxis({ values }, rows, { length }) {
  const at = (row) => values[row];
  const [first, last] = extent(rows.map(at));
  const most = Math.max(Math.floor(length / 80), 2);
  // Whole days get no ticks at noon, and whole years none in July.
  const [unit] = UNITS.find(([, days, start]) =>
    (last - first) / DAY < most * days && rows.every((row) => new Date(at(row)).toISOString().endsWith(start))) ?? [];
  return { at, width: 50, scale: { type: "utc", ticks: unit ?? most, label: null } };
}

/** In the result's order. Tilted labels need room `below`. */
export function categoryAxis({ labels }, rows, { length }) {
  const domain = [...new Set(rows.map((row) => labels[row]))];
  const ranks = new Map(domain.map((name, rank) => [name, rank]));
  const width = Math.min(longest(domain), 20) * LETTER;
  const tilted = domain.length * (width + 8) > length;
  const step = Math.ceil((domain.length * 22) / length);
  return {
    at: (row) => ranks.get(labels[row]),
    width: tilted ? 0 : width,
    below: tilted ? width * 0.7 : 0,
    scale: {
      type: "linear",
      ticks: [...domain.keys()].filter((rank) => rank % step === 0),
      tickFormat: (rank) => shorten(domain[rank], 20),
      tickRotate: tilted ? -45 : 0,
      label: null,
    },
  };
}

export const longest = (labels) => Math.max(1, ...labels.map((label) => label.length));

/** From the middle, since names often differ only at the end. */
export function shorten(name, room) {
  const letters = [...name.replace(/\s+/g, " ")];
  if (letters.length <= room) return letters.join("");
  const tail = Math.ceil(room / 3);
  return [...letters.slice(0, room - tail - 1), "…", ...letters.slice(-tail)].join("");
}

function extent(values) {
  const known = values.filter((value) => !Number.isNaN(value));
  return [Math.min(...known), Math.max(...known)];
}
