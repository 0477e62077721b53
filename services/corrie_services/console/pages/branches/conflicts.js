// One conflict: what clashes, the ways out, and what each of them drops.

import { fill, h } from "../../dom.js";
import { count } from "../../format.js";
import { changes, readChanges, tally } from "./changes.js";
import { viewer } from "./content.js";
import { clashTable, nounOf, sharesKeys, withShortHashes } from "./items.js";

const OTHER = { source: "target", target: "source" };
const RIVAL = { table: "view", view: "table" };

export const idOf = ({ kind, name }) => `${kind}:${name}`;

/**
 * `sides` names the `source` and the `target`, and `commits` has theirs and the `base`.
 * It calls `choose(way)`, or `matchBy(columns)` where the user knows the table's key better.
 */
export function conflictFields(conflict, { sides, commits, chosen, choose, matchBy }) {
  const { kind, name, clashes, ways } = conflict;
  const open = viewer(conflict);
  const unkept = Object.keys(OTHER).filter((side) => !ways.some((way) => way.option === "keep" && way.side === side));
  const view = (side, item, base) => open({ item, commit: commits[side] }, base && { item: base, commit: commits.base });
  function option(way) {
    const [title, effect] = describe(conflict, way, sides);
    const checked = way.option === chosen?.option && way.side === chosen.side;
    const { summary, details } = way.option === "keep" ? drops(conflict, OTHER[way.side], sides, commits) : {};
    return h("div.way",
      h("label",
        h("input", { type: "radio", name: idOf(conflict), checked, onchange: () => choose(way) }),
        h("span", h("strong", title), h("small", effect, summary ?? ".")),
      ),
      details,
    );
  }
  return h("fieldset",
    h("legend", `${kind} ${name}`),
    h("p", cause(conflict, sides)),
    clashes && clashTable(`Clashes in ${kind} ${name}`, kind, clashes, sides, open && view),
    clashes && matchBy && keyChooser(conflict, matchBy),
    ways.map(option),
    unkept.length > 0 && h("p.warning",
      `You may not drop ${unkept.length > 1 ? "either side" : sides[OTHER[unkept[0]]]}’s changes. For that, ask an admin to merge.`),
  );
}

/** The options of a merge that takes one of the `ways` out of each of the `conflicts`. */
export function optionsOf(conflicts, ways) {
  const options = { keep: {}, keep_rows: {}, recompute: ways.some(({ recompute }) => recompute) };
  ways.forEach(({ option, side }, place) => side && (options[option][idOf(conflicts[place])] = side));
  return options;
}

export const inBrief = (conflict, way, sides) =>
  h("p", h("strong", `${conflict.name}: `), `${describe(conflict, way, sides).join(". ")}.`);

/** A title, and what comes of it. */
function describe({ kind, clashes }, { option, side, recompute }, sides) {
  const [kept, lost] = [sides[side], sides[OTHER[side]]];
  const again = recompute ? ". Features from SQL are computed again, on the merged rows" : "";
  if (option === "recompute") return ["Keep both, and recompute", `Drops nothing${again}`];
  if (option === "keep") return [`Keep only ${kept}’s`, `Drops all that ${lost} did to it`];
  const those = count(clashes.changed_rows[OTHER[side]] ?? clashes.total, `clashing ${nounOf(kind)}`);
  return [`Keep both, with ${kept}’s where they clash`, `Drops only ${lost}’s version of ${those}${again}`];
}

function cause({ kind, cause, clashes, ways }, sides) {
  const named = withShortHashes(cause).replace(/\bthe (source|target)\b/g, (_, side) => sides[side]);
  const sentence = `${/^the (source|target)\b/.test(cause) ? named : named[0].toUpperCase() + named.slice(1)}.`;
  if (!clashes) return sentence;
  const changed = sharesKeys(clashes) ? `the rows of ${count(clashes.total, "key")}` : count(clashes.total, nounOf(kind));
  const clash = `Both sides changed ${changed}, and differently.`;
  return cause.startsWith("feature ") && ways.some(({ recompute }) => recompute) ? `${sentence} ${clash}` : clash;
}

/** What `side` did to the entry, in a line and in full. Both fill in when it has been fetched. */
function drops(entry, side, sides, commits) {
  const span = { ref: commits[side], against: commits[OTHER[side]], base: commits.base };
  const [summary, details] = [h("span", ": counting…"), h("div")];
  function show(first) {
    if (first.change === "removed") return fill(summary, `: ${sides[side]} removed it.`);
    const isView = entry.kind === "view";
    const line = [tally(entry.kind, first.counts), ...first.notes.slice(0, isView ? 0 : 2)].filter(Boolean).join("; ");
    fill(summary, line && `: ${withShortHashes(line)}`, first.notes.length > 2 && !isView ? "; …" : ".");
    const title = h("summary", `What ${sides[side]} would lose`);
    // Without a table of clashes, this is all there is to choose by.
    fill(details, h("details.change", { open: !entry.clashes }, title, h("div", changes(entry, span, first))));
  }
  function fail({ message }) {
    fill(summary, ".");
    fill(details, h("small.bad", message));
  }
  // Where a table and a view share a name, only one side has each.
  function readRival(error) {
    if (error.problem?.status !== 404 || !RIVAL[entry.kind]) throw error;
    entry = { ...entry, kind: RIVAL[entry.kind] };
    return readChanges(entry, span);
  }
  readChanges(entry, span).catch(readRival).then(show, fail);
  return { summary, details };
}

function keyChooser({ name, clashes, ways }, matchBy) {
  const { key, items } = clashes;
  const { base, source, target } = items[0];
  const names = Object.keys([...base, ...source, ...target][0]);
  const ticked = key.length < names.length ? key : [];
  const box = (value) =>
    h("label.inline", h("input", { type: "checkbox", value, checked: ticked.includes(value) }), value);
  const boxes = h("div.bar", { role: "group", "aria-label": `Columns that identify a row of ${name}` }, names.map(box));
  const onclick = () => matchBy([...boxes.querySelectorAll(":checked")].map(({ value }) => value));
  const isNeeded = !ways.some(({ option }) => option === "keep_rows");
  const summary = isNeeded
    ? `${sharesKeys(clashes) ? "Several changed rows share a key. " : ""}To keep both, say which columns identify a row`
    : `Rows are matched by ${key.length > 3 ? count(key.length, "column") : key.join(", ")}. Change that`;
  return h("details.change", { open: isNeeded },
    h("summary", summary),
    h("div", boxes, h("div", h("button.small", { onclick }, "Match by these"))),
  );
}
