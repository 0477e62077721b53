// The content behind an item: a document's text, a sample, or a file to download.

import { get, saveFile, url } from "../../api.js";
import { h } from "../../dom.js";
import { openDialog } from "../../parts/dialogs.js";
import { changedText, openReader } from "../../parts/reader.js";
import { action, load } from "../../parts/states.js";
import { fieldPreview, pictures } from "../data/previews.js";

const PICTURE_SIDE = 512;

/**
 * Gives `view(now, earlier)`, which makes a cell's content, if this kind has any. Each argument is
 * a version `{ item, commit }`. There is an `earlier` one only where the item changed.
 */
export const viewer = ({ kind, name }) => ({ corpus: documents, dataset: samples, files })[kind]?.(name);

const documents = (corpus) => ({ item: { path, searched }, commit: ref }, earlier) => {
  function compare() {
    const body = h("div");
    openDialog("dialog.wide", path, body);
    load(body, async () => {
      const query = { ref, against: earlier.commit, was: earlier.item.path };
      const { spans, truncated } = await get(url`v1/corpora/${corpus}/changes/${path}`, query);
      if (!spans.length) return h("p.muted", "The text is the same.");
      return [changedText(spans), truncated && h("small", "Only the start is shown.")];
    });
  }
  const [verb, onclick] = earlier ? ["Compare", compare] : ["Read", () => openReader({ corpus, ref, path })];
  // Under a pending version may lie an approved one, which searches will find.
  const isNew = searched && searched !== (earlier?.item.searched ?? earlier?.item.hash);
  const readSearched = () => openReader({ corpus, ref, path, hash: searched });
  return [
    h("button.quiet", { onclick, "aria-label": `${verb} ${path}` }, verb),
    isNew && h("button.quiet", { onclick: readSearched, "aria-label": `Read the approved ${path}` }, "Read the approved"),
  ];
};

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
    action("button.quiet", { "aria-label": `${label}: ${path}` }, label, () => saveFile(name, path, commit));
  return earlier ? [download("Old", earlier), download("New", now)] : download("Download", now);
};
