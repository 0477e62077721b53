// The audit log, newest first.

import { h } from "../../dom.js";
import { commit, count } from "../../format.js";
import { options } from "../../parts/controls.js";
import { listing } from "../../parts/paging.js";
import { empty } from "../../parts/states.js";
import { here } from "../../place.js";
import { filtered, knownUsers, suggesting } from "./fields.js";

const DOCUMENTS_NAMED = 10;
// Each is the start of some actions' names.
const ACTIONS = {
  "": "Anything", ask: "Questions", search: "Searches", "docs.read": "Documents opened", "docs.": "Documents",
  "token.": "Tokens", "grant.": "Grants", "branch.": "Protection", "source.": "Sources", "files.": "Files",
  "model.": "Models",
};

export function auditView({ subject, action = "", since }) {
  const controls = [
    h("label.inline", "Who", suggesting({ name: "subject", value: subject, placeholder: "Anyone" }, knownUsers)),
    h("label.inline", "What", h("select", { name: "action" }, options(ACTIONS, action))),
    h("label.inline", "Since",
      h("input", { type: "date", name: "since", value: since, min: "2000-01-01", max: "9999-12-31" })),
  ];
  return filtered(controls, listing({
    label: "Audit log",
    head: ["When", "Who", "Action", "Detail"],
    path: "v1/audit",
    query,
    cursor: "before",
    rows: ({ events, paths }) => events.map((event) => row(event, paths)),
    none: empty("access", "No such events", "A name must match in full."),
  }));
}

function query() {
  const { subject, action, since } = here();
  // From that day's start where the reader is. A year is half typed for a moment.
  return { subject, action, paths: true, since: since > "2000" ? new Date(`${since}T00:00`).toJSON() : undefined };
}

const moment = (time) => new Date(time).toLocaleString("en-GB", { dateStyle: "medium", timeStyle: "medium" });

const row = ({ time, subject, action, detail }, paths) =>
  h("tr",
    h("td.muted", h("time", { datetime: time }, moment(time))),
    h("td", subject),
    h("td", h("code", action)),
    h("td.name",
      h("dl.facts", Object.entries(detail).filter(([name, value]) => name !== "by_rule" || value).map(([name, value]) =>
        h("div", h("dt", name.replaceAll("_", " ")), h("dd", fact(name, value, paths))))),
    ),
  );

function fact(name, value, paths) {
  if (name === "query") return value === null ? h("i", "blanked by an erasure") : h("q", value);
  if (name === "commit" && value) return commit(value);
  if (name.endsWith("_at") && typeof value === "number") return moment(value * 1000);
  if (name === "documents" && value.length) {
    const named = value.slice(0, DOCUMENTS_NAMED).map((id) => paths[id] ?? id).join(", ");
    return value.length > DOCUMENTS_NAMED ? `${named}, … (${count(value.length, "document")})` : named;
  }
  const text = [value ?? []].flat().map((each) => (typeof each === "object" ? JSON.stringify(each) : String(each)));
  return text.join(", ") || "none";
}
