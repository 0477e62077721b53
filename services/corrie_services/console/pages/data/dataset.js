// A dataset: a grid of its samples, filtered by SQL.

import { get, url } from "../../api.js";
import { fill, h } from "../../dom.js";
import { commit, count, number, size } from "../../format.js";
import { paged } from "../../parts/paging.js";
import { literal } from "../../parts/queries.js";
import { empty, toast } from "../../parts/states.js";
import { amend, draft, here } from "../../place.js";
import { entryFrame, select, sqlLink } from "./entry.js";
import { lineage } from "./lineage.js";
import { attributeList, fieldPreview, pictures } from "./previews.js";
import { openSample } from "./sample.js";

const PAGE = 48;
const CLASSES_SHOWN = 24;
const LINES_IN_A_TILE = 4;
// To count, the server holds the whole list of samples. Merely opening a page must not cost much.
const MOST_COUNTED = 1_000_000;

export async function datasetEntry(entry) {
  const info = await get(url`v1/datasets/${entry.name}`, { ref: entry.commit });
  const stamp = h("span", commit(info.commit));
  const source = `samples(${literal(entry.name)})`;
  const toSql = h("div", sqlLink(source));
  const dataset = { ...entry, info, stamp, source, toSql };
  const tokens = info.tokenizer && `${count(info.tokens, "token")} of ${info.tokenizer}`;
  const classes = info.classes.length > 1 && `${number(info.classes.length)} classes`;
  return entryFrame(entry, {
    facts: ["Dataset", count(info.samples, "sample"), classes, tokens, size(info.bytes), stamp],
    action: toSql,
  }, {
    Samples: async () => samples(dataset),
    Lineage: () => lineage(entry),
  });
}

function samples(dataset) {
  const { name, info } = dataset;
  const [matching, classes] = [h("p.muted", { role: "status" }), h("div.classes")];
  const input = h("input.grow", {
    type: "search",
    value: dataset.where,
    placeholder: info.classes.length ? `label = ${literal(info.classes[0])} and size > 1000` : "size > 1000",
    "aria-label": "Filter, in SQL",
    "aria-describedby": "filter-columns",
    spellcheck: "false",
    autocapitalize: "off",
  });
  const [labels, place] = [new Map(), draft("data.place")];
  let counting, counted;

  function filter(where) {
    input.value = where;
    amend({ where, after: "" });
    [counting, counted] = [null, null];
    fill(matching);
    list.show();
  }

  function tiles({ samples }, signal) {
    labels.clear();
    // Only now: SQL takes conditions that a listing refuses.
    if (counted !== here().where) countMatches();
    const draw = pictures(dataset, signal);
    return samples.length
      ? h("ul.tiles", { "aria-label": "Samples" }, samples.map((sample) => tile(sample, draw)))
      : empty("dataset", "No samples match", "Change the filter, or clear it.");
  }

  function tile({ key, label, attributes, fields }, draw) {
    const image = fields.find(({ type }) => type === "image");
    const others = fields.filter((field) => field !== image);
    labels.set(key, h("span.label", label));
    const opener = h("button.link", { type: "button", title: key, "aria-label": key, onclick: () => open(key) }, h("bdi", key));
    // A correction that made a branch has drawn the page afresh.
    if (place.get() === key) {
      place.set(undefined);
      setTimeout(() => opener.focus());
    }
    return h("li.tile",
      image && draw(key, image),
      others.slice(0, LINES_IN_A_TILE).map((field) => fieldPreview(field, { named: fields.length > 1 })),
      others.length > LINES_IN_A_TILE && h("small", `and ${count(others.length - LINES_IN_A_TILE, "more field")}`),
      h("div.caption",
        labels.get(key),
        opener,
        attributeList(Object.entries(attributes).slice(0, LINES_IN_A_TILE)),
      ),
    );
  }

  // The samples do not wait for their counts, and do without them.
  const counts = async (query, most) =>
    info.samples > MOST_COUNTED ? null : select(dataset, query, most).catch(() => null);

  async function countMatches() {
    const { where } = here();
    const turn = (counting = Symbol());
    counted = where;
    fill(matching);
    fill(dataset.toSql, sqlLink(where ? `${dataset.source} samples\nwhere ${where}` : dataset.source));
    const query = `select count(*) from ${dataset.source} samples where (${where}\n)`;
    const reply = where && (await counts(query));
    if (reply && turn === counting) fill(matching, `${number(reply.rows[0][0])} of ${count(info.samples, "sample")}`);
  }

  async function countClasses() {
    if (!["class", "int64"].includes(info.label_type)) return;
    const query = `select label, count(*) from ${dataset.source} group by label order by try_cast(label as double), label`;
    const reply = await counts(query, CLASSES_SHOWN);
    const chip = ([label, samples]) => {
      const where = `label = ${info.classes.length ? literal(label) : label}`;
      const named = `Only ${label}: ${count(samples, "sample")}`;
      return h("button.small", { type: "button", "aria-label": named, onclick: () => filter(where) },
        String(label),
        h("small", number(samples)),
      );
    };
    fill(classes, reply && !reply.truncated && reply.rows.map(chip));
  }

  /** The tile stays where it is, so that a reviewer keeps their place, and can undo a slip. */
  function relabelled({ key, label }, hasMoved) {
    if (hasMoved) list.refresh();
    fill(dataset.stamp, commit(dataset.commit));
    if (labels.has(key)) fill(labels.get(key), label);
    toast(`${key} is now labelled ${label}, on ${dataset.ref}.`);
    countClasses();
    countMatches();
  }

  const open = (key) => openSample(dataset, key, relabelled);
  const list = paged({
    path: url`v1/datasets/${name}/samples`,
    query: () => ({ ref: dataset.commit, where: here().where ?? "", limit: PAGE }),
    draw: tiles,
    signal: dataset.signal,
  });
  const columns = ["key", info.label_type !== "none" && "label", "size", ...Object.keys(info.attributes)];
  const onsubmit = (event) => {
    event.preventDefault();
    filter(input.value.trim());
  };
  countClasses();
  if (dataset.sample) open(dataset.sample);
  return [
    h("form.filter", { role: "search", "aria-label": "Samples", onsubmit },
      h("div.bar",
        input,
        h("button", "Filter"),
        h("button.quiet", { type: "button", onclick: () => filter("") }, "Clear"),
      ),
      h("div.bar",
        h("small.grow", { id: "filter-columns" }, `A condition in SQL on ${columns.filter(Boolean).join(", ")}.`),
        matching,
      ),
    ),
    classes,
    list.element,
  ];
}
