// Approve, reject, share or remove a selection: each is one dialog and one call.

import { post, url } from "../../api.js";
import { h } from "../../dom.js";
import { openForm } from "../../parts/dialogs.js";
import { chips, readersPicker } from "../../parts/readers.js";
import { failure } from "../../parts/states.js";
import { nameOf } from "./selection.js";

const DONE = { approve: "Approved", reject: "Rejected", readers: "Changed the readers of", remove: "Removed" };

/** What this user may do with the selection. Those with a `rowLabel` are also on each row. */
export function offers(selection, at) {
  const { isAdmin, mayCommit } = at;
  return [
    isAdmin && selection.pending && { verb: "Approve", ask: askApproval },
    isAdmin && mayCommit && selection.pending && { verb: "Reject", ask: askRejection },
    isAdmin && { verb: "Readers", rowLabel: "Readers of", ask: askReaders },
    mayCommit && { verb: "Remove", rowLabel: "Remove", ask: askRemoval },
  ].filter(Boolean).map((offer) => ({ ...offer, open: () => offer.ask(selection, at) }));
}

/** The listing's commit and epoch keep the call to the contents and the readers that were on the screen. */
export async function send(route, request, selection, { corpus, ref, commit, epoch, changed }) {
  const { paths } = await post(url`v1/corpora/${corpus}/${route}`, { ...request, ref, commit, epoch });
  await changed(`${DONE[route]} ${nameOf(selection, paths.length)}.`);
}

/** Where the listing has become stale, it offers to read that again. */
export function explain(error, { changed }) {
  const again = ({ target }) => {
    target.closest("dialog").close();
    changed();
  };
  return failure(error, [404, 409].includes(error.problem?.status) && again, "Review again");
}

export const differ = (one, other) => JSON.stringify(one) !== JSON.stringify(other);

const ask = (at, options, ...content) => openForm({ ...options, explain: (error) => explain(error, at) }, content);

function askApproval(selection, at) {
  const { pending_allow: allow, pending_allow_some: allow_some, pending, pendingRequest } = selection;
  const submit = () => send("approve", pendingRequest, selection, at);
  ask(at, { title: `Approve ${nameOf(selection, pending)}?`, verb: "Approve", submit },
    h("p", "Searches and answers will use these. Whatever arrived after this list was loaded stays pending."),
    h("div", h("small", allow_some.length ? "Readers, which vary" : "Readers"), chips([...allow, ...allow_some])),
  );
}

function askRejection(selection, at) {
  const submit = () => send("reject", selection.pendingRequest, selection, at);
  ask(at, { title: `Reject ${nameOf(selection, selection.pending)}?`, verb: "Reject", danger: true, submit },
    h("p", `What is pending leaves ${at.ref}. Approved versions stay, and a document that has none is removed.`),
  );
}

function askRemoval(selection, at) {
  const { only } = selection;
  const submit = () => send("remove", selection.request, selection, at);
  ask(at, { title: `Remove ${nameOf(selection)}?`, verb: "Remove", danger: true, submit },
    h("p", `This takes effect on ${at.ref}. Other refs and earlier commits stay as they are.`),
    (only ? only.status === "pending" && only.serving : selection.pending > 0) && h("p.warning",
      only ? "The approved version goes too, with the pending one. " : "Approved versions go too, with the pending ones. ",
      `To drop only what is pending, ${at.isAdmin ? "reject it" : "upload the right file, or ask an admin to reject it"}.`),
    only?.source !== "upload" && h("p.muted", "The next sync brings back what is still in its source."),
  );
}

function askReaders(selection, at) {
  const { only, allow, allow_some } = selection;
  const varies = allow_some.length > 0;
  const hint = varies
    ? "Those marked “some” keep the documents that they have now, unless you take them out."
    : "With none, only admins can read.";
  const picker = readersPicker({ ref: at.ref, allow, allow_some, hint });
  const submit = () => {
    const chosen = picker.chosen();
    const drop = [...allow, ...allow_some].filter((reader) => !Object.values(chosen).flat().includes(reader));
    return send("readers", { ...selection.request, allow: chosen.allow, keep_others: varies, drop }, selection, at);
  };
  const readersChange = only?.status === "pending" && only.serving && differ(allow, only.serving_allow);
  ask(at, { title: `Readers of ${nameOf(selection)}`, verb: "Save", submit },
    picker.element,
    readersChange && h("div", h("small", "The approved version’s readers"), chips(only.serving_allow)),
    h("p.muted", effectOfReaders(selection, readersChange)),
  );
}

function effectOfReaders({ only, pending }, readersChange) {
  if (!pending) return "This holds at once, on every branch and tag, and later syncs keep it.";
  if (!only) return "This holds on every branch and tag: at once for what is approved, and for the rest once it is.";
  const effect = "This sets who reads the pending version once it is approved, on every branch and tag.";
  if (!only.serving) return effect;
  return readersChange
    ? `${effect} Whoever you leave out also loses the approved version, at once. New readers do not get that one.`
    : `${effect} It also holds at once for the approved version.`;
}
