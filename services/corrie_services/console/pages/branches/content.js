// The content behind an item: a document's text, a sample, or a file to download.

import { get, request, save, url } from "../../api.js";
import { h } from "../../dom.js";
import { openDialog } from "../../parts/dialogs.js";
import { action, load } from "../../parts/states.js";
import { fieldPreview, pictures } from "../data/previews.js";

const LONGEST_TEXT = 200_000;
const PICTURE_SIDE = 512;
const SPANS = { same: "span", added: "ins", removed: "del", gap: "span.gap" };

/**
 * Gives `view(now, earlier)`, which makes a cell's content, if this kind has any. Each argument is
 * a version `{ item, commit }`. There is an `earlier` one only where the item changed.
 */
export const viewer = ({ kind, name }) => ({ corpus: documents, dataset: samples, files })[kind]?.(name);

const documents = (corpus) => (now, earlier) => {
  const { path } = now.item;
  function onclick() {
    const body = h("div");
    openDialog("dialog.wide", path, body);
    load(body, async () => {
      const { spans, truncated } = await (earlier ? compare : read)(corpus, now, earlier);
      if (!spans.length) return h("p.muted", "The text is the same.");
      const span = ({ kind, text }) => h(SPANS[kind], kind === "gap" ? "⋯" : text);
      return [
        h("div.text", { tabindex: 0, role: "region", "aria-label": "Text", dir: "auto" }, spans.map(span)),
        truncated && h("small", "Only the start is shown."),
      ];
    });
  }
  const verb = earlier ? "Compare" : "Read";
  return h("button.quiet", { onclick, "aria-label": `${verb} ${path}` }, verb);
};

const compare = (corpus, { item, commit }, earlier) =>
  get(url`v1/corpora/${corpus}/changes/${item.path}`, { ref: commit, against: earlier.commit, was: earlier.item.path });

async function read(corpus, { item, commit }) {
  const { text } = await get(url`v1/corpora/${corpus}/text/${item.path}`, { ref: commit });
  return { spans: [{ kind: "same", text: text.slice(0, LONGEST_TEXT) }], truncated: text.length > LONGEST_TEXT };
}

const samples = (name) => (now, earlier) => {
  const { key } = now.item;
  async function figure({ item, commit }, caption) {
    const { fields } = await get(url`v1/datasets/${name}/sample`, { ref: commit, key });
    const draw = pictures({ name, commit }, undefined, PICTURE_SIDE);
    const show = (field) => (field.type === "image" ? draw(key, field) : fieldPreview(field, { named: true }));
    const was = !caption && earlier && earlier.item.label !== item.label ? `, was ${earlier.item.label}` : "";
    const label = item.label !== null && `Label: ${item.label}${was}`;
    return h("figure", h("figcaption", caption, label), fields.map(show));
  }
  function onclick() {
    const body = h("div.pair");
    openDialog("dialog.wide", key, body);
    const isRepacked = earlier && earlier.item.checksum !== now.item.checksum;
    load(body, () => Promise.all(isRepacked ? [figure(earlier, "Before. "), figure(now, "After. ")] : [figure(now)]));
  }
  return h("button.quiet", { onclick, "aria-label": `View ${key}` }, "View");
};

const files = (name) => (now, earlier) => {
  const download = (label, { item: { path }, commit }) =>
    action("button.quiet", { "aria-label": `${label}: ${path}` }, label, async () => {
      const query = { ref: commit, redirect: false };
      await save(await request("GET", url`v1/files/${name}/content/${path}`, { query }), path.split("/").at(-1));
    });
  return earlier ? [download("Old", earlier), download("New", now)] : download("Download", now);
};
