// What one side changed in one entry, a page at a time.

import { get, url } from "../../api.js";
import { fill, h } from "../../dom.js";
import { count, number } from "../../format.js";
import { action, load } from "../../parts/states.js";
import { viewer } from "./content.js";
import { changeTable, nounOf, withShortHashes } from "./items.js";

const AT_A_TIME = 15;

/** The changes of the commit `ref` since it parted from the commit `against`, at `base`. */
export const readChanges = ({ kind, name }, { ref, against }, page) =>
  get(url`v1/refs/${ref}/changes`, { against, kind, name, limit: AT_A_TIME, ...page });

/** "2 rows added, 1 changed" */
export function tally(kind, counts) {
  const verbs = ["added", "changed", "removed"].filter((verb) => counts[verb]);
  const amount = (n, place) => (place ? number(n) : count(n, nounOf(kind)));
  return verbs.map((verb, place) => `${amount(counts[verb], place)} ${verb}`).join(", ");
}

export const entryTitle = ({ kind, name }) => [h("strong", name), h("span.muted", kind)];

/** It fetches nothing until it is opened. */
export function entryChanges(entry, span, { open = false, title = entryTitle(entry) } = {}) {
  const [counts, body] = [h("span.tally"), h("div")];
  async function render() {
    const first = await readChanges(entry, span);
    fill(counts, tally(entry.kind, first.counts));
    return changes(entry, span, first);
  }
  const ontoggle = () => body.hasChildNodes() || load(body, render);
  if (open) ontoggle();
  const badge = entry.change && h(`span.badge.${entry.change}`, entry.change);
  return h("details.change", { open, ontoggle }, h("summary", badge, title, counts), body);
}

/** `first` is the listing's first page. */
export function changes(entry, span, first) {
  const { kind, name } = entry;
  const { notes, total, examples } = first;
  const note = (line) => h({ "+": "ins", "-": "del" }[line[0]] ?? "span", withShortHashes(line));
  const [items, place] = [h("div"), h("small.grow", { role: "status" })];
  const open = viewer(entry);
  const view = open && (({ before, after }) => {
    const versions = [{ item: after, commit: span.ref }, { item: before, commit: span.base }];
    return open(...versions.filter(({ item }) => item));
  });
  let offset = 0;
  function show(page) {
    fill(items, changeTable(`Changes to ${kind} ${name} in ${span.ref.slice(0, 7)}`, kind, page, view));
    const [from, to, all] = [offset + 1, offset + page.items.length, total].map(number);
    fill(place, `${from} to ${to} of ${all}`);
    // Unlike `disabled`, this leaves the focus on the button.
    previous.ariaDisabled = offset === 0;
    next.ariaDisabled = offset + AT_A_TIME >= total;
  }
  const turn = (label, step) =>
    action("button.small", { "aria-label": `${label} changes to ${name}` }, label, async (button) => {
      if (button.ariaDisabled === "true") return;
      const page = await readChanges(entry, span, { offset: offset + step });
      offset += step;
      show(page);
    });
  const [previous, next] = [turn("Previous", -AT_A_TIME), turn("Next", AT_A_TIME)];
  if (total) show(first);
  return [
    notes.length > 0 && h("pre.notes", notes.map(note)),
    total > 0 && items,
    total > AT_A_TIME && h("div.bar", place, previous, next),
    examples.length > 0 && [
      h("small", "Some rows with values in the new columns:"),
      changeTable(`New values in ${name} in ${span.ref.slice(0, 7)}`, kind, { key: [], items: examples }),
    ],
    !total && !notes.length && nounOf(kind) && h("p.muted", nothingIn(kind)),
  ];
}

const nothingIn = (kind) =>
  kind === "corpus" ? "No document that you may read differs." : `The same ${nounOf(kind)}s, stored in another way.`;
