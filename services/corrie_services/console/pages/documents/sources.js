// The syncs that the service repeats, and how fresh each one is. For admins.

import { post, request, url } from "../../api.js";
import { h } from "../../dom.js";
import { ago, counted } from "../../format.js";
import { options } from "../../parts/controls.js";
import { field, openForm } from "../../parts/dialogs.js";
import { unseen } from "../../parts/grid.js";
import { listing } from "../../parts/paging.js";
import { readersPicker } from "../../parts/readers.js";
import { action, empty, toast } from "../../parts/states.js";
import { go, link } from "../../place.js";

const BADGES = { ok: "done", failed: "failed", running: "running", waiting: "queued" };
const INTERVALS = { "15m": "15 minutes", "1h": "hour", "6h": "6 hours", "1d": "day", "7d": "week" };
const UNITS = { day: 86_400, hour: 3600, minute: 60, second: 1 };
const COUNTS = ["added", "updated", "removed", "unchanged", "failed"];

export function sourcesView({ signal }) {
  const list = listing({
    label: "Sources",
    head: ["Source", "Status", "Last success", unseen("Actions")],
    path: "v1/sources",
    rows: ({ sources }) => sources.map((source) => row(source, list.refresh)),
    none: empty("jobs", "No sources yet", "A source is a repository, a site or a drive that the server keeps in sync."),
    signal,
    live: true,
  });
  return list.element;
}

function row({ id, source, corpus, ref, every, status, last_success, last_result, last_error, last_error_at }, refresh) {
  const syncNow = async () => {
    await post(url`v1/sources/${id}/refresh`);
    toast(`${source} will be synced in a moment.`);
  };
  const submit = async () => {
    await request("DELETE", url`v1/sources/${id}`);
    await refresh();
    toast(`Stopped syncing ${source}.`);
  };
  const askRemoval = () =>
    openForm({ title: `Stop syncing ${source}?`, verb: "Remove", danger: true, submit },
      h("p", `Its documents stay in ${corpus}, and no longer follow the source.`));
  const documents = h("a", { href: link({ page: "documents", ref, corpus }) }, corpus);
  return h("tr",
    h("td.name",
      source,
      h("small", "to ", documents, ` on ${ref}, every ${interval(every)}`),
      status === "failed" && h("small.bad", "Failed ", ago(last_error_at), `: ${last_error}`),
    ),
    h("td", h(`span.badge.${BADGES[status]}`, status)),
    h("td", last_success ? ago(last_success) : h("span.muted", "never synced"),
      h("small", counted(last_result, COUNTS))),
    h("td.actions",
      action("button.quiet", { "aria-label": `Sync now ${source}` }, "Sync now", syncNow),
      h("button.quiet", { "aria-label": `Remove ${source}`, onclick: askRemoval }, "Remove"),
    ),
  );
}

function interval(seconds) {
  const [unit, span] = Object.entries(UNITS).find(([, span]) => seconds % span === 0) ?? ["second", 1];
  return seconds === span ? unit : `${seconds / span} ${unit}s`;
}

export function openNewSource({ ref, corpus }) {
  const hint = "For documents whose source names no readers. With none, only admins can read them.";
  const picker = readersPicker({ ref, hint });
  const submit = async (form) => {
    const [source, corpus, every] = ["source", "corpus", "every"].map((name) => form.get(name).trim());
    await post("v1/sources", { source, corpus, every, ref, allow: picker.chosen().allow, approve: form.has("approve") });
    toast("Added the source. Its first sync starts now.");
    go({ after: "" });
  };
  openForm({ title: "Add a source", verb: "Add", submit },
    field("Address", h("input", { name: "source", required: true, placeholder: "https://wiki.example.com/handbook/" }),
      "A web site, git+https://…, webdav+https://… or s3://…. The server reads it, with its own credentials."),
    h("div.pair",
      field("Corpus", h("input", { name: "corpus", value: corpus, required: true }), "A new name starts a new corpus."),
      field("Sync every", h("select", { name: "every" }, options(INTERVALS, "1h"))),
    ),
    picker.element,
    h("label.inline", h("input", { type: "checkbox", name: "approve" }), "Approve whatever it brings"),
  );
}
