// Tables of rows, documents, files or samples: as they changed, or as they clash.

import { h } from "../../dom.js";
import { count, size } from "../../format.js";
import { table, unseen } from "../../parts/grid.js";

const NOUNS = { table: "row", corpus: "document", files: "file", dataset: "sample" };
const HASHES = ["hash", "sha256", "checksum", "searched"];
const MARKS = { added: "+", removed: "−", changed: "~" };
// A key of more columns was guessed from nearly all of them, and tells a reader nothing.
const LONGEST_KEY = 3;

export const nounOf = (kind) => NOUNS[kind];

export const sharesKeys = ({ changed_rows, total }) => Object.values(changed_rows).some((rows) => rows > total);

/** A recipe names its model's revision in full. */
export const withShortHashes = (text) => text.replace(/@([0-9a-f]{8})[0-9a-f]{32,}/g, "@$1");

/** `view(change)` may give a last cell, which opens the item. */
export function changeTable(label, kind, { key, items }, view) {
  const differs = (name) => items.some(({ before, after }) => before && after && differ(kind, before, after, name));
  const names = columns(items.flatMap(({ before, after }) => [after, before]), kind, key, differs);
  function row(change) {
    const { before, after } = change;
    const verb = before && after ? "changed" : after ? "added" : "removed";
    const cell = (name) =>
      verb === "changed" && differ(kind, before, after, name)
        ? [name in before && h("del", value(kind, before, name)), " ", h("ins", value(kind, after, name))]
        : value(kind, after ?? before, name);
    return h(`tr.${verb}`,
      h("th.mark", { scope: "row" }, h("span", { "aria-hidden": "true" }, MARKS[verb]), h("span.unseen", verb)),
      view && h("td", view(change)),
      names.map((name) => h("td", cell(name))),
    );
  }
  const head = [unseen("Change"), view && unseen("Content"), ...names].filter(Boolean);
  return h("div.grid", table(label, head, items.map(row)));
}

/** Each item as it was, and as each side has it. `sides` names the `source` and the `target`. */
export function clashTable(label, kind, clashes, sides, view) {
  const { key, items, total } = clashes;
  const versions = ({ base, source, target }) => [...source, ...target, ...base];
  const varies = (clash, name) => versions(clash).some((each, _, [first]) => differ(kind, first, each, name));
  const names = columns(items.flatMap(versions), kind, key, (name) => items.some((clash) => varies(clash, name)));
  const isKeyless = kind === "table" && key.length === names.length;
  function rows(clash, side, title) {
    const head = () => h("th", { scope: "row" }, title);
    const cell = (item, name) =>
      h("td", side !== "base" && varies(clash, name) ? h("mark", value(kind, item, name)) : value(kind, item, name));
    if (clash[side].length) {
      const open = (item) => view && h("td", side !== "base" && view(side, item, clash.base[0]));
      return clash[side].map((item) => h(`tr.${side}`, head(), open(item), names.map((name) => cell(item, name))));
    }
    const gone = h("td", { colspan: names.length + Boolean(view) }, h("i", isKeyless ? "changed or removed" : "removed"));
    return side !== "base" && h(`tr.${side}`, head(), gone);
  }
  const group = (clash) =>
    [rows(clash, "base", "before"), rows(clash, "source", sides.source), rows(clash, "target", sides.target)]
      .flat().filter(Boolean);
  const groups = items.map(group);
  for (const [first] of groups) first.classList.add("first");
  const head = ["Version", view && unseen("Content"), ...names].filter(Boolean);
  return [
    h("div.grid.clashes", table(label, head, groups)),
    total > items.length && h("small", `The first ${items.length} of ${count(total, sharesKeys(clashes) ? "key" : nounOf(kind))}.`),
    sharesKeys(clashes) && h("small", "Where many rows share a key, only some of them are shown."),
  ];
}

export function plainTable(label, rows) {
  const names = Object.keys(rows[0]);
  const row = (item) => h("tr", names.map((name) => h("td", value("table", item, name))));
  return h("div.grid", table(label, names, rows.map(row)));
}

const differ = (kind, one, other, name) =>
  kind === "table" ? one[name] !== other[name] : (one[name] ?? null) !== (other[name] ?? null);

/** The key's start comes first and then what differs, so that a wide table shows its changes unscrolled. */
function columns(items, kind, key, differs) {
  const names = [...new Set(items.flatMap((item) => Object.keys(item ?? {})))];
  const known = key.length <= LONGEST_KEY ? key : [];
  const ordered = [...new Set([...known.slice(0, 1), ...names.filter(differs), ...known, ...names])];
  return kind === "table" ? ordered : ordered.filter((name) => items.some((item) => item?.[name]));
}

function value(kind, item, name) {
  const text = item[name] ?? null;
  if (text === null) return h("i.muted", kind === "table" ? "NULL" : "none");
  if (kind !== "table" && name === "size") return h("span", { title: `${text} bytes` }, size(Number(text)));
  if (kind !== "table" && HASHES.includes(name)) return h("code", { title: text }, text.slice(0, 8));
  return text === "" ? h("i.muted", "empty") : h("span.value", text);
}
