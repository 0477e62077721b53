// Numbers, sizes and times for people.

import { h } from "./dom.js";

const SPANS = { year: 31_536_000, month: 2_592_000, day: 86_400, hour: 3600, minute: 60 };
const relative = new Intl.RelativeTimeFormat("en", { numeric: "auto" });

export const number = (value) => value.toLocaleString("en");
export const count = (many, noun) => `${number(many)} ${noun}${many === 1 ? "" : "s"}`;
export const commit = (id) => h("code.commit", { title: id }, id.slice(0, 12));
export const duration = (ms) => (ms < 1000 ? `${Math.round(ms)} ms` : `${(ms / 1000).toFixed(1)} s`);

/** "2 added, 1 removed", for those of the `names` that are not zero. */
export const counted = (counts, names) =>
  names.filter((name) => counts?.[name] > 0).map((name) => `${number(counts[name])} ${name}`).join(", ");

export const dated = (moment) =>
  h("time", { datetime: moment }, new Date(moment).toLocaleString("en-GB", { dateStyle: "medium", timeStyle: "long" }));

export function size(bytes) {
  const step = Math.min(3, Math.floor(Math.log10(Math.max(bytes, 1)) / 3));
  return `${(bytes / 1000 ** step).toFixed(step ? 1 : 0)} ${["B", "kB", "MB", "GB"][step]}`;
}

export function ago(moment) {
  const seconds = (Date.now() - new Date(moment)) / 1000;
  const [unit, span] = Object.entries(SPANS).find(([, span]) => seconds >= span) ?? [];
  const text = unit ? relative.format(-Math.floor(seconds / span), unit) : "just now";
  return h("time", { datetime: moment, title: new Date(moment).toLocaleString() }, text);
}
