// A corpus's documents, by folder, and the sources that keep them fresh.

import { h } from "../dom.js";
import { chooseCorpus, noCorpus } from "../parts/corpora.js";
import { icon } from "../parts/icons.js";
import { link } from "../place.js";
import { folderView } from "./documents/folder.js";
import { openNewSource, sourcesView } from "./documents/sources.js";
import { openUpload } from "./documents/upload.js";

export async function documentsPage(context) {
  const { isAdmin, mayCommit } = context;
  const { corpus, chooser } = await chooseCorpus(context);
  const at = { ...context, corpus: corpus?.name ?? context.corpus ?? "" };
  const showsSources = isAdmin && context.view === "sources";
  const tab = (title, view, isCurrent) =>
    h("a", { href: link({ view, after: "" }), "aria-current": isCurrent && "page" }, title);
  const add = showsSources
    ? h("button.primary", { onclick: () => openNewSource(at) }, icon("plus"), "Add a source")
    : h("button.primary", { onclick: () => openUpload(at) }, icon("upload"), "Upload");
  const body = showsSources ? sourcesView : corpus ? folderView : () => noCorpus(context, "Upload some to start.");
  return [
    h("header.page", h("h1.grow", "Documents"), !showsSources && chooser, mayCommit && add),
    isAdmin && h("nav.tabs", { "aria-label": "Views" },
      tab("Folders", "", !showsSources),
      tab("Sources", "sources", showsSources),
    ),
    await body(at),
  ];
}
