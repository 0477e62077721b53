// A document's extracted text, with what was cited marked, and its original.
//
// A `source` has the document's `corpus`, `ref` and `path`, and may have its `title`, its `url` and the
// `hash` of one content. A cited one also has the `commit` that was asked, and its `quotes`.

import { get, request, save, url } from "../api.js";
import { h } from "../dom.js";
import { whileOpen } from "../place.js";
import { openDialog } from "./dialogs.js";
import { icon } from "./icons.js";
import { marking, prose, spanOf } from "./prose.js";
import { action, load, toast } from "./states.js";

// A browser takes seconds to lay out more than this as lists and tables.
const LONGEST_LAID_OUT = 300_000;
const SPANS = { same: "span", removed: "del", added: "ins" };
const NOTES = {
  cited: "This is the version that was cited. The document has since been changed or removed.",
  latest: "The document has changed since it was cited. This is its latest version.",
};

/** Where the original lives, if that is on the web, and its file as Corrie has it. */
export function originalButton(source) {
  const { corpus, path } = source;
  const download = async () => {
    const fetchFile = (query) => request("GET", url`v1/corpora/${corpus}/documents/${path}`, { query });
    const { reply, version } = await firstVersion(source, fetchFile);
    await save(reply, path.split("/").pop());
    if (version === "latest") toast(NOTES.latest);
  };
  const isOnWeb = /^https?:\/\//i.test(source.url ?? "");
  const [name, label] = isOnWeb ? [`Download ${path}`, null] : [`Original of ${path}`, "Original"];
  return [
    isOnWeb && h("a.original", { href: source.url, target: "_blank", rel: "noreferrer", "aria-label": `Original of ${path}` },
      icon("external"), "Original"),
    action("button.quiet", { "aria-label": name, title: "Download" }, [icon("download"), label], download),
  ];
}

const changes = (content) => h("div.reading", { tabindex: 0, role: "region", "aria-label": "Changes", dir: "auto" }, content);

/** The `spans` of a comparison of two versions. */
export const changedText = (spans) => changes(spans.map(({ kind, text }) => (kind === "gap" ? h("hr") : h(SPANS[kind], text))));

export const newText = (text) => changes(prose(text));

export async function openReader(source) {
  const { corpus, path, quotes = [] } = source;
  const [notes, body] = [h("div"), h("div.reading", { tabindex: 0 })];
  const bar = h("div.bar", h("code.grow", path), originalButton(source));
  const dialog = openDialog("dialog.wide", source.title || path, bar, notes, body);
  whileOpen(dialog, "reading", `${corpus}/${path}`);
  const fetchText = (query) => get(url`v1/corpora/${corpus}/text/${path}`, { ...query, headings: true });
  const showLatest = () => {
    dialog.close();
    openReader({ ...source, hash: undefined, commit: undefined });
  };
  body.focus();
  await load(body, async () => {
    const { reply: { text, title, approved, headings }, version } = await firstVersion(source, fetchText);
    dialog.querySelector("h2").textContent = title || path;
    const spans = quotes.map((quote) => spanOf(text, quote.text, quote.start)).filter(Boolean);
    const note = [
      NOTES[version],
      !approved && "This version is pending, so no answer uses it.",
      spans.length < quotes.length && "The cited words are no longer in it.",
    ].filter(Boolean);
    const more = version === "cited" && h("button.small", { onclick: showLatest }, "Show the latest");
    if (note.length) notes.append(h("p.warning.bar", h("span.grow", note.join(" ")), more));
    const inline = marking(text, spans);
    return text.length > LONGEST_LAID_OUT ? inline(0, text.length) : prose(text, { inline, headings: [title, ...headings] });
  });
  body.querySelector("mark")?.scrollIntoView({ block: "center" });
}

/** Cited content can leave the ref, and once newer content is approved a reader may no longer open it. */
async function firstVersion({ ref, hash, commit }, fetchVersion) {
  const versions = { asked: { ref, hash }, ...(commit && { cited: { ref: commit, hash }, latest: { ref } }) };
  for (const [version, query] of Object.entries(versions)) {
    try {
      return { version, reply: await fetchVersion(query) };
    } catch (error) {
      if (error.problem?.status !== 404) throw error;
    }
  }
  const gone = new Error("This document has been removed, or you may no longer read it.");
  throw Object.assign(gone, { problem: { status: 404 } });
}
