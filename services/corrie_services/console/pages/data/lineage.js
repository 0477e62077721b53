// What an entry was made from, and what was made of it: as a picture, and in words.

import { get, url } from "../../api.js";
import { h } from "../../dom.js";
import { commit } from "../../format.js";
import { table, unseen } from "../../parts/grid.js";
import { empty } from "../../parts/states.js";
import { link } from "../../place.js";
import { KINDS } from "./entry.js";
import { graph } from "./graph.js";

const MOST_DRAWN = 120;

const id = ({ kind, name }) => `${kind} ${name}`;
const noun = ({ kind }) => KINDS[kind]?.noun ?? kind;

export async function lineage(entry) {
  const self = { kind: entry.kind, name: entry.name };
  const trace = await get(url`v1/lineage/${entry.name}`, { ref: entry.commit });
  const models = trace.used_by.flatMap(({ name, models }) => models.map((model) => ({
    source: { kind: "run", name },
    target: { kind: "model", name: [model.name, model.version].filter(Boolean).join("/") },
  })));
  const back = reached(self, trace.upstream, "target", "source");
  const on = reached(self, [...trace.downstream, ...models], "source", "target");
  const links = merged([...back.toReversed(), ...on]);
  if (!links.length) {
    return empty("branches", "No lineage yet", "Nothing that you may read in the lake went into it, or was made of it.");
  }
  const nearest = merged([...back.slice(0, MOST_DRAWN / 2), ...on.slice(0, MOST_DRAWN / 2)]);
  const nodes = new Map(nearest.flatMap(({ source, target }) => [source, target]).map((node) => [id(node), node]));
  return [
    graph("Lineage, from left to right", [...nodes.values()].map((node) => drawn(node, self, entry)), nearest),
    nearest.length < links.length && h("small", `These are the nearest ${nearest.length} of ${links.length} links.`),
    h("details.words", h("summary", "The same as a list"), inWords(links, entry)),
  ];
}

/** The links that lead from `start`, nearest first. A trace is by name, which other kinds may have too. */
function reached(start, links, near, far) {
  const [seen, found] = [new Set([id(start)]), []];
  const byNear = Map.groupBy(links, (each) => id(each[near]));
  for (const node of seen) {
    for (const each of byNear.get(node) ?? []) {
      found.push(each);
      seen.add(id(each[far]));
    }
  }
  return found;
}

/** One link for each pair, with all the `paths` that were read. */
function merged(links) {
  const pairs = Map.groupBy(links, ({ source, target }) => `${id(source)}\n${id(target)}`);
  return [...pairs.values()]
    .map((alike) => ({ ...alike[0], paths: [...new Set(alike.map(({ path }) => path).filter(Boolean))] }))
    .map((each) => ({ ...each, from: id(each.source), to: id(each.target) }))
    .filter(({ from, to }) => from !== to);
}

/** Runs and models have no page, and neither has what is no longer at this ref. */
function address({ kind, name }, { contents }) {
  if (!contents[KINDS[kind]?.list]?.includes(name)) return null;
  return link(kind === "corpus" ? { page: "documents", corpus: name } : { page: "data", [kind]: name, tab: "lineage" });
}

/** With what `graph` shows of it. A table's namespace goes in the second line, which keeps the boxes narrow. */
function drawn(node, self, entry) {
  const href = address(node, entry);
  const isGone = !href && Boolean(KINDS[node.kind]?.list);
  const [title, namespace] = ["table", "view"].includes(node.kind) ? node.name.split(".").reverse() : [node.name];
  const note = `${noun(node)}${namespace ? ` in ${namespace}` : ""}${isGone ? ", not at this ref" : ""}`;
  const label = `${node.name}, ${noun(node)}${isGone ? ", not at this ref" : ""}`;
  const isSelf = id(node) === id(self);
  const look = isSelf ? "self" : isGone ? "gone" : "plain";
  return { id: id(node), title, note, label, look, href: !isSelf && href };
}

function inWords(links, entry) {
  const named = (node, note) => {
    const href = address(node, entry);
    return h("td", href ? h("a", { href }, node.name) : node.name, h("small", [noun(node), note].filter(Boolean).join(" · ")));
  };
  const row = ({ source, target, paths, read_at }) =>
    h("tr",
      named(source, paths.join(", ")),
      h("td.muted", "went into"),
      named(target),
      h("td", read_at && commit(read_at[0])),
    );
  return table("Links", ["Source", unseen("Link"), "Result", "Read at"], links.map(row));
}
