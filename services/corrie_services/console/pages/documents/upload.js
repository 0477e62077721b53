// Adds files to a corpus, and says how each one went.

import { call, get, pause, url } from "../../api.js";
import { fill, h } from "../../dom.js";
import { count } from "../../format.js";
import { field, openForm } from "../../parts/dialogs.js";
import { chips, readersPicker } from "../../parts/readers.js";
import { toast } from "../../parts/states.js";
import { go, goLater } from "../../place.js";
import { differ } from "./actions.js";

const POLL_MS = 250;
const NAMES_SHOWN = 5;
const CONTAINER = /\.(zip|mbox)$/i;
const TAKEN = { end: "taken", note: "already there, and not replaced" };

export function openUpload({ ref, isAdmin, caller, corpus, folder = "" }) {
  const progress = h("ul.progress", { "aria-live": "polite" });
  const [refresh, added] = [goLater(), new Map()];
  const usual = isAdmin ? [] : [`user:${caller.subject}`];
  const hint = isAdmin
    ? "With none, a new document is for admins only."
    : "Stay among them, yourself or by a group, or you will not see what you sent.";
  const picker = readersPicker({ ref, allow: usual, hint, knowsAll: isAdmin });

  async function submit(form, signal) {
    const corpus = form.get("corpus").trim();
    const parts = form.get("folder").split("/").map((part) => part.trim()).filter(Boolean);
    if ([corpus, ...parts].some((part) => /^\.\.?$/.test(part))) throw new Error("A name cannot be . or ..");
    if (!corpus || corpus.includes("/")) throw new Error("A corpus’s name is one word, with no slash.");
    const { allow } = picker.chosen();
    if (!isAdmin && allow.length && !isAmong(caller, allow) && !(await maySendAway(allow))) {
      throw new Error("Nothing was added. Add yourself, or one of your groups, to the readers.");
    }
    const folder = parts.map((part) => `${part}/`).join("");
    const uploads = form.getAll("files").map((file) => {
      const path = url`v1/corpora/${corpus}/documents/${folder + file.name}`;
      // A second try, after some files failed, leaves out those that the first one added.
      const end = added.get(path) === file.lastModified ? "added" : "unsent";
      return { file, path, end, note: h("span.muted", end === "added" ? "added" : "waiting") };
    });
    const ended = (end) => uploads.filter((upload) => upload.end === end);
    const sendAll = async (some, query) => {
      for (const upload of some) {
        if (signal.aborted) break;
        // Without waiting, the reply says at once that the server has the file, which Cancel must know.
        const { end, note, isSame } = await add(upload, { ...query, ref, approve: form.has("approve"), wait: 0 }, signal);
        Object.assign(upload, { end, isSame });
        upload.note.scrollIntoView({ block: "center" });
        fill(upload.note, note.replace(`${folder}${upload.file.name}: `, ""));
        upload.note.className = ["added", "taken"].includes(end) ? "muted" : "bad";
        if (end === "added") added.set(upload.path, upload.file.lastModified);
      }
    };
    fill(progress, uploads.map(({ file, note }) => h("li", h("span", file.name), note)));

    await sendAll(ended("unsent"), { allow, replace: false });
    const newReaders = differ(allow, usual) ? allow : [];
    if (ended("taken").length && !signal.aborted && (await mayReplace(ended("taken"), newReaders, form.has("approve")))) {
      await sendAll(ended("taken"), { allow: newReaders });
    }
    report(ended, signal, { page: "documents", corpus, folder });
  }

  function report(ended, signal, place) {
    const [done, taken, failed, unknown] = ["added", "taken", "failed", "unknown"].map((end) => ended(end).length);
    if (signal.aborted) {
      toast(stopped(ended), "warning");
      if (done) refresh(place);
    } else if (failed + unknown) {
      if (done) signal.addEventListener("abort", () => refresh(place));
      setTimeout(() => progress.closest("form").lastChild.scrollIntoView());
      const verb = unknown ? "may not have been" : "could not be";
      throw new Error(`${failed + unknown} of ${count(done + taken + failed + unknown, "file")} ${verb} added.`);
    } else if (done) {
      const same = ended("added").filter(({ isSame }) => isSame);
      const added = done > same.length ? `Added ${count(done - same.length, "file")} to ${place.corpus}.` : "";
      toast(added + listed("The same as before", same) + listed("Not replaced", ended("taken")));
      go(place);
    } else {
      throw new Error("Nothing was added. Choose another folder, or other files.");
    }
  }

  openForm({ title: "Upload documents", verb: "Upload", submit: (form, signal) => holdingTheTab(submit(form, signal), signal) },
    field("Files", h("input", { type: "file", name: "files", multiple: true, required: true })),
    h("div.pair",
      field("Corpus", h("input", { name: "corpus", value: corpus, required: true }), "A new name starts a new corpus."),
      field("Folder", h("input", { name: "folder", value: folder, placeholder: "optional" })),
    ),
    picker.element,
    isAdmin
      ? h("label.inline", h("input", { type: "checkbox", name: "approve" }), "Approve at once")
      : h("p.muted", "It becomes searchable once an admin approves it."),
    progress,
  );
}

/** The browser asks before a reload, which would drop the files that are not yet sent. */
function holdingTheTab(work, signal) {
  const hold = (event) => event.preventDefault();
  addEventListener("beforeunload", hold, { signal });
  return work.finally(() => removeEventListener("beforeunload", hold));
}

const isAmong = ({ subject, groups }, readers) =>
  ["everyone", `user:${subject}`, ...groups.map((group) => `group:${group}`)].some((own) => readers.includes(own));

const confirmed = (title, verb, ...content) =>
  new Promise((answer) => {
    openForm({ title, verb, danger: true, submit: async () => answer(true) }, content)
      .addEventListener("close", () => answer(false));
  });

const maySendAway = (readers) =>
  confirmed("Upload for others only?", "Upload for others",
    h("div", chips(readers)),
    h("p", "You are not among these readers. You will not see what you sent, and cannot replace or remove it."),
  );

const mayReplace = (uploads, readers, isApproved) =>
  confirmed(`Replace ${uploads.length > 1 ? count(uploads.length, "document") : uploads[0].file.name}?`, "Replace",
    h("p", uploads.length > 1 ? listed("Already in this folder", uploads) : "This folder has a document of that name."),
    readers.length ? h("div", h("small", "The readers that you chose"), chips(readers)) : h("p", "The readers stay as they are."),
    uploads.some(({ file }) => CONTAINER.test(file.name)) &&
      h("p.warning", "What the new archive or mailbox lacks is removed at once, even if it is approved."),
    !isApproved && h("p.muted", "An approved version is searched until the new one is approved."),
  );

/** Sends one file and follows its job. `signal` stops the sending; nothing stops a job. */
async function add({ path, file, note }, query, signal) {
  let id;
  try {
    fill(note, "sending…");
    ({ job: id } = await call("PUT", path, { query, body: file, signal }));
    fill(note, "reading…");
    for (let told = false; ; await pause(POLL_MS)) {
      const { state, result, error, error_type } = await get(url`v1/jobs/${id}`);
      if (error_type === "AlreadyExistsError") return TAKEN;
      if (state === "failed") return { end: "failed", note: error };
      if (state === "done") {
        const failures = result.failed.map(({ path, reason }) => `${path}: ${reason}`);
        const removal = result.removed ? [`Removed ${count(result.removed, "document")} that ${file.name} no longer has.`] : [];
        const warnings = [...removal, ...failures, ...result.notes, ...result.warnings];
        for (const warning of warnings.slice(0, NAMES_SHOWN)) toast(warning, "warning");
        const isSame = !query.approve && !(result.added + result.updated + result.removed + result.readers_changed);
        return { end: "added", note: result.pending ? "pending" : "approved", isSame };
      }
      if (signal.aborted && !told) toast(`${file.name} had already reached the server, which is still reading it.`, "warning");
      told = signal.aborted;
    }
  } catch (error) {
    if (error.problem?.error === "AlreadyExistsError") return TAKEN;
    if (error.problem && !id) return { end: "failed", note: error.message };
    return { end: "unknown", note: `${error.message} If the file arrived, it is under Jobs.` };
  }
}

function listed(label, uploads) {
  const names = uploads.slice(0, NAMES_SHOWN).map(({ file }) => file.name);
  const more = uploads.length > NAMES_SHOWN ? ` and ${uploads.length - NAMES_SHOWN} more` : "";
  return names.length ? ` ${label}: ${names.join(", ")}${more}.` : "";
}

const stopped = (ended) =>
  [
    "Upload stopped.",
    listed("Already added", ended("added")),
    listed("Failed", ended("failed")),
    listed("Not replaced", ended("taken")),
    listed("Cut off, unless it shows under Jobs", ended("unknown")),
    listed("Not sent", ended("unsent")),
  ].join("");
