// A corpus's documents, by folder, and the sources that keep them fresh.

import { h } from "../dom.js";
import { pageHeader, tabs } from "../parts/controls.js";
import { chooseCorpus, noCorpus } from "../parts/corpora.js";
import { icon } from "../parts/icons.js";
import { link } from "../place.js";
import { folderView } from "./documents/folder.js";
import { openNewSource, sourcesView } from "./documents/sources.js";
import { openUpload } from "./documents/upload.js";

export async function documentsPage(context) {
  const { ref, isAdmin, mayWrite, mayCommit } = context;
  const { corpus, chooser } = await chooseCorpus(context);
  const at = { ...context, corpus: corpus?.name ?? context.corpus ?? "" };
  const showsSources = isAdmin && context.view === "sources";
  const tab = (title, view, isCurrent) => ({ title, href: link({ view, after: "" }), isCurrent });
  const add = showsSources
    ? h("button.primary", { onclick: () => openNewSource(at) }, icon("plus"), "Add a source")
    : h("button.primary", { onclick: () => openUpload(at) }, icon("upload"), "Upload");
  const body = showsSources ? sourcesView : corpus ? folderView : () => noCorpus(context, "Upload some to start.");
  return [
    pageHeader("Documents", "What answers are drawn from, and who may read it.", !showsSources && chooser, mayCommit && add),
    isAdmin && tabs("Views", [tab("Folders", "", !showsSources), tab("Sources", "sources", showsSources)]),
    corpus && !showsSources && mayWrite && !mayCommit &&
      h("p.muted.tools", `${ref} takes no uploads or removals. For those, choose a branch that is not protected.`),
    body(at),
  ];
}
