// A folder or a document, as a row of the listing.

import { h } from "../../dom.js";
import { ago, count, number, size } from "../../format.js";
import { icon } from "../../parts/icons.js";
import { chips } from "../../parts/readers.js";
import { link } from "../../place.js";
import { offers } from "./actions.js";
import { openReview, openText, readersOf } from "./review.js";
import { isFolder, ofEntries } from "./selection.js";

export function row(entry, checkbox, at) {
  const button = (selector, verb, label, onclick) => h(selector, { "aria-label": `${label} ${entry.path}`, onclick }, verb);
  const buttons = offers(ofEntries([entry]), at)
    .filter(({ rowLabel }) => rowLabel)
    .map(({ verb, rowLabel, open }) => button("button.quiet", verb, rowLabel, open));
  const review = entry.status === "pending" && button("button.small", "Review", "Review", () => openReview(entry, at));
  return h("tr",
    checkbox && h("td.tick", checkbox),
    (isFolder(entry) ? folderCells : documentCells)(entry, at),
    checkbox && h("td.actions", review, buttons),
  );
}

const folderCells = ({ path, documents, pending, allow, allow_some }, { corpus, folder }) => [
  h("td.name",
    h("a.folder", { href: link({ corpus, folder: path, after: "" }) }, icon("folder"), path.slice(folder.length, -1)),
    h("small", count(documents, "document")),
  ),
  h("td", pending ? h("span.badge", `${number(pending)} pending`) : h("span.badge.approved", "approved")),
  h("td.readers", allow_some.length ? [allow.length > 0 && chips(allow), h("span.muted", "varies")] : chips(allow)),
  h("td"),
];

function documentCells(document, at) {
  const { path, title, type, status, sent_by } = document;
  return [
    h("td.name",
      h("button.link", { onclick: () => openText(document, at) }, path.slice(at.folder.length)),
      h("small", [title, type, size(document.size)].filter(Boolean).join(" · ")),
    ),
    h("td", h(`span.badge.${status}`, status), sent_by && h("small.sender", `from ${sent_by}`)),
    h("td.readers", readersOf(document)),
    h("td.muted", ago(document.modified)),
  ];
}
