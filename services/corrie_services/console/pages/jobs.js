// Long work that the server does, kept up to date while the page is open.

import { h } from "../dom.js";
import { ago, count, counted, duration } from "../format.js";
import { pageHeader } from "../parts/controls.js";
import { listing } from "../parts/paging.js";
import { empty } from "../parts/states.js";
import { link } from "../place.js";

const NOTES_SHOWN = 3;
const COUNTS = ["added", "updated", "removed", "unchanged", "pending"];

export async function jobsPage({ isAdmin, signal }) {
  const list = listing({
    label: "Jobs",
    head: ["Job", "State", "Submitted", "Outcome"],
    path: "v1/jobs",
    rows: ({ jobs }) => jobs.map(row),
    none: empty("jobs", "No jobs yet", "Uploads and syncs appear here."),
    signal,
    live: true,
  });
  return [pageHeader("Jobs", `${isAdmin ? "Everyone’s" : "Your"} latest work on the server.`), list.element];
}

function row({ kind, state, subject, corpus, ref, path, source, created_at, finished_at, result, error }) {
  const folder = path?.slice(0, path.lastIndexOf("/") + 1);
  const place = corpus && h("a", { href: link({ page: "documents", ref, corpus, folder }) }, corpus);
  const took = finished_at && `, took ${duration(new Date(finished_at) - new Date(created_at))}`;
  return h("tr",
    h("td.name", path ?? source ?? corpus ?? kind, h("small", kind, place && [" to ", place, ` on ${ref}`])),
    h("td", h(`span.badge.${state}`, state)),
    h("td.muted", ago(created_at), h("small", `by ${subject}`, took)),
    h("td.name", error ? h("span.bad", error.replace(`${path}: `, "")) : result && outcome(result)),
  );
}

/** A result's counts, such as "2 added", the reason for each file that failed, and the warnings. */
function outcome({ failed = [], warnings = [], ...result }) {
  const notes = [
    ...failed.map(({ path, reason }) => h("small.bad", `${path}: ${reason}`)),
    ...warnings.map((warning) => h("small", warning)),
  ];
  const rest = notes.splice(NOTES_SHOWN);
  const more = rest.length > 0 && h("details", h("summary", count(rest.length, "more note")), rest);
  return [counted(result, COUNTS), notes, more];
}
