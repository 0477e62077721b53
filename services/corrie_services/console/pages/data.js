// Tables, views, files and datasets at a ref. The address names one by its kind: `#/data?table=trips`.

import { get, url } from "../api.js";
import { h } from "../dom.js";
import { pageHeader } from "../parts/controls.js";
import { icon } from "../parts/icons.js";
import { empty, load } from "../parts/states.js";
import { link } from "../place.js";
import { datasetEntry } from "./data/dataset.js";
import { KINDS } from "./data/entry.js";
import { filesEntry } from "./data/files.js";
import { tableEntry, viewEntry } from "./data/table.js";

const ENTRIES = { table: tableEntry, view: viewEntry, files: filesEntry, dataset: datasetEntry };
const MANY = 12;

export async function dataPage(context) {
  const contents = await get(url`v1/refs/${context.ref}/entries`);
  const all = Object.keys(ENTRIES).flatMap((kind) => contents[KINDS[kind].list].map((name) => ({ kind, name })));
  const named = Object.keys(ENTRIES).find((kind) => context[kind]);
  const { kind, name } = named ? { kind: named, name: context[named] } : (all[0] ?? {});
  const header = pageHeader("Data", `Tables, views, files and datasets at ${context.ref}.`);
  if (!kind) return [header, empty("data", "No data at this ref", "What you may read shows here once it is added.")];

  const shown = h("div");
  const isThere = contents[KINDS[kind].list].includes(name);
  const absent = () => empty(KINDS[kind].icon, `No ${KINDS[kind].noun} named ${name}`,
    context.isAdmin ? "It is not at this ref." : "It is not at this ref, or you may not read it.");
  // Every part of the page reads this one commit, however the branch moves meanwhile.
  const entry = { ...context, kind, name, contents, commit: contents.commit, isNamed: Boolean(named) };
  await load(shown, async () => (isThere ? ENTRIES[kind](entry) : absent()));
  return [header, h("div.split", entryList(all, entry), shown)];
}

function entryList(all, current) {
  const item = ({ kind, name }) =>
    h("a", {
      href: link({ page: "data", [kind]: name }),
      "aria-current": kind === current.kind && name === current.name && "true",
    }, icon(KINDS[kind].icon), h("span.grow", name.split(/(?<=[._])/).map((part) => [part, h("wbr")])));
  const groups = Object.keys(ENTRIES).map((kind) => {
    const items = all.filter((entry) => entry.kind === kind).map(item);
    return items.length > 0 && h("div", { role: "group", "aria-label": KINDS[kind].title },
      h("small", { "aria-hidden": "true" }, KINDS[kind].title),
      items,
    );
  });
  const oninput = ({ target }) => {
    const wanted = target.value.trim().toLowerCase();
    for (const each of list.querySelectorAll("a")) each.hidden = !each.textContent.toLowerCase().includes(wanted);
  };
  const list = h("nav.card.list.entries", { "aria-label": "Entries" },
    all.length > MANY && h("input", { type: "search", "aria-label": "Find by name", placeholder: "Find", oninput }),
    groups,
  );
  const chosen = list.querySelector("[aria-current]");
  requestAnimationFrame(() => chosen && (list.scrollTop = chosen.offsetTop - list.clientHeight / 2));
  return list;
}
