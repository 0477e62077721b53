// A pending version: who sent it, what it changes, and whom it lets in.

import { get, url } from "../../api.js";
import { fill, h } from "../../dom.js";
import { ago, count } from "../../format.js";
import { openDialog } from "../../parts/dialogs.js";
import { changedText, newText, openReader, originalButton } from "../../parts/reader.js";
import { chips } from "../../parts/readers.js";
import { action, load } from "../../parts/states.js";
import { differ, explain, send } from "./actions.js";
import { ofEntries } from "./selection.js";

/** At the listing's commit, so that it is the content of the row. */
const sourceOf = ({ path, title, url }, { corpus, commit }) => ({ corpus, ref: commit, path, title, url });

export const openText = (document, at) => openReader(sourceOf(document, at));

export const readersOf = ({ status, serving, allow, serving_allow }) =>
  status === "pending" && serving && differ(allow, serving_allow)
    ? [h("div", h("small", "Now"), chips(serving_allow)), h("div", h("small", "Once approved"), chips(allow))]
    : chips(allow);

export async function openReview(document, at) {
  const { path, serving, sent_by, sent_at } = document;
  const selection = ofEntries([document]);
  const [changes, errors, footer] = [h("div"), h("div"), h("footer")];
  const decide = (selector, verb, route) =>
    action(selector, {}, verb, () =>
      send(route, selection.request, selection, at).then(() => dialog.close(), (error) => fill(errors, explain(error, at))),
    );
  const fact = (name, value) => h("div", h("dt", name), h("dd", value));
  const wholeText = h("button.quiet", { onclick: () => openText(document, at) }, "Whole text");
  const dialog = openDialog("dialog.wide.review", `Review ${path}`,
    h("div.bar",
      h("dl.grow", sent_by && fact("Sent by", [sent_by, ", ", ago(sent_at)]), fact("Readers", readersOf(document))),
      wholeText,
      originalButton(sourceOf(document, at)),
    ),
    changes, errors, footer,
  );
  await load(changes, async () => {
    const found = await get(url`v1/corpora/${at.corpus}/changes/${path}`, { ref: at.commit });
    const mayReject = at.isAdmin && at.mayCommit;
    const rejection = serving ? "Rejecting keeps the approved version." : "Rejecting removes the document.";
    // Only now: nobody should decide on what they could not see.
    fill(footer,
      h("small.grow", at.isAdmin ? ["Approval holds on every ref that has this version. ", mayReject && rejection] : "An admin approves or rejects it."),
      mayReject && decide("button.danger", "Reject", "reject"),
      at.isAdmin && decide("button.primary", "Approve", "approve"),
    );
    return difference(found);
  });
}

function difference({ before, after, spans, truncated }) {
  if (!spans.length) {
    const cause = before === after ? "Only its readers change." : "The text is the same, but the file is not.";
    return h("p.warning", before ? cause : "It has no text.");
  }
  const isChange = (span) => ["removed", "added"].includes(span?.kind);
  const places = spans.filter((span, index) => isChange(span) && !isChange(spans[index - 1])).length;
  const legend = [count(places, "change"), " to the approved version: ", h("del", "removed"), " and ", h("ins", "added")];
  return [
    h("small", before ? legend : "A new document"),
    before ? changedText(spans) : newText(spans.map(({ text }) => text).join("")),
    truncated && h("p.warning", "That is only the start. Read the whole text before you decide."),
  ];
}
