// One conflict: what clashes, the ways out, and what each of them drops.

import { fill, h } from "../../dom.js";
import { count } from "../../format.js";
import { changes, listing, tally } from "./changes.js";
import { viewer } from "./content.js";
import { clashTable, nounOf } from "./items.js";

const OTHER = { source: "target", target: "source" };

/**
 * `sides` and `commits` hold the names and the commits of the `source` and the `target`, and the `base`.
 * It calls `choose(way)`, or `matchBy(columns)` where the user knows the table's key better.
 */
export function conflictFields(conflict, { sides, commits, choose, matchBy }) {
  const { kind, name, clashes, ways } = conflict;
  const open = viewer(conflict);
  const view = open && ((side, item, base) => open({ item, commit: commits[side] }, base && { item: base, commit: commits.base }));
  function option(way) {
    const [title, ...effects] = describe(way, conflict, sides);
    const radio = h("input", { type: "radio", name: `${kind}:${name}`, onchange: () => choose(way) });
    const dropped = way.option === "keep" && drops(conflict, OTHER[way.side], sides, commits);
    return h("div.way", h("label", radio, h("span", h("strong", title), h("small", effects, dropped?.summary))), dropped?.details);
  }
  return h("fieldset",
    h("legend", `${kind} ${name}`),
    h("p", cause(conflict, sides)),
    clashes && clashTable(`Clashes in ${name}`, kind, clashes, sides, view),
    clashes && kind === "table" && matchBy && keyChooser(conflict, matchBy),
    ways.map(option),
    !ways.length && h("p.warning", "You may not drop either side’s changes. Ask an admin to merge."),
  );
}

/** The options of a merge that takes these ways out, given by entry. */
export function optionsOf(chosen) {
  const options = { keep: {}, keep_rows: {}, recompute: false };
  for (const [entry, { option, side, recompute }] of chosen) {
    if (side) options[option][entry] = side;
    options.recompute ||= recompute;
  }
  return options;
}

/** A title, and then what comes of it. */
export function describe({ option, side, recompute }, { kind, clashes }, sides) {
  const [kept, lost] = [sides[side], sides[OTHER[side]]];
  const again = "The features that come from SQL are computed again, on the merged rows.";
  if (option === "recompute") return ["Keep both, and recompute", `Drops nothing. ${again}`];
  if (option === "keep") return [`Keep only ${kept}’s`, `Drops all that ${lost} did to it`];
  const those = clashes.total === 1 ? `that ${nounOf(kind)}` : `those ${count(clashes.total, nounOf(kind))}`;
  return [
    `Keep both, with ${kept}’s where they clash`,
    `Drops only ${lost}’s version of ${those}. `,
    recompute && again,
  ];
}

function cause({ kind, cause, clashes, ways }, sides) {
  const named = cause.replace(/\bthe (source|target)\b/g, (_, side) => sides[side]);
  const sentence = `${/^the (source|target)\b/.test(cause) ? named : named[0].toUpperCase() + named.slice(1)}.`;
  if (!clashes) return sentence;
  const clash = `Both sides changed ${count(clashes.total, nounOf(kind))}, and differently.`;
  return cause.startsWith("feature ") && ways.some(({ recompute }) => recompute) ? `${sentence} ${clash}` : clash;
}

/** What `side` did to the entry, in a line and in full. Both fill in when it has been fetched. */
function drops(entry, side, sides, commits) {
  const span = { ref: commits[side], against: commits[OTHER[side]], base: commits.base };
  const [summary, details] = [h("span", "."), h("div")];
  function show(first) {
    if (first.change === "removed") return fill(summary, `: ${sides[side]} removed it.`);
    const isView = entry.kind === "view";
    const line = [tally(entry.kind, first.counts), ...first.notes.slice(0, isView ? 0 : 2)].filter(Boolean).join("; ");
    fill(summary, line && `: ${line}`, first.notes.length > 2 && !isView ? "; …" : ".");
    const title = h("summary", `What ${sides[side]} would lose`);
    fill(details, h("details.change", { open: isView }, title, h("div", changes(entry, span, first))));
  }
  // Where a table and a view share a name, only one side has each.
  const fail = ({ problem, message }) => problem?.status !== 404 && fill(details, h("small.bad", message));
  listing(entry, span).then(show, fail);
  return { summary, details };
}

function keyChooser({ name, clashes: { key, items }, ways }, matchBy) {
  const { base, source, target } = items[0];
  const names = Object.keys([...base, ...source, ...target][0]);
  const box = (value) =>
    h("label.inline", h("input", { type: "checkbox", value, checked: key.length < names.length && key.includes(value) }), value);
  const boxes = h("div.bar", { role: "group", "aria-label": `Columns that identify a row of ${name}` }, names.map(box));
  const onclick = () => matchBy([...boxes.querySelectorAll(":checked")].map(({ value }) => value));
  const isNeeded = !ways.some(({ option }) => option === "keep_rows");
  const summary = isNeeded
    ? "To keep both, say which columns identify a row"
    : `Rows are matched by ${key.length > 3 ? count(key.length, "column") : key.join(", ")}. Change that`;
  return h("details.change", { open: isNeeded },
    h("summary", summary),
    h("div", boxes, h("div", h("button.small", { onclick }, "Match by these"))),
  );
}
