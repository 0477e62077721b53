// What one person can read at the ref.

import { get, url } from "../../api.js";
import { h } from "../../dom.js";
import { commit, count } from "../../format.js";
import { field } from "../../parts/dialogs.js";
import { listing } from "../../parts/paging.js";
import { chips } from "../../parts/readers.js";
import { empty, load } from "../../parts/states.js";
import { go, link } from "../../place.js";
import { groupsField, groupsIn, knownUsers, roleField, suggesting, userIn } from "./fields.js";

const KINDS = { files: "set of files" };

export function personView({ subject, role, groups, corpus, ref }) {
  const onsubmit = (event) => {
    event.preventDefault();
    go({ page: "access", view: "person", subject: userIn(new FormData(event.target).get("subject")) });
  };
  const input = { name: "subject", value: subject, placeholder: "Their name", required: true, "data-first": !subject };
  const name = suggesting(input, knownUsers);
  const result = h("div.review");
  if (subject) load(result, () => review({ subject, role, group: groupsIn(groups), ref }, corpus));
  return [
    h("form.bar.tools.who", { onsubmit }, field("What can this person read?", name), h("button.primary", "Show")),
    subject ? result : empty("access", "Name someone", "Corrie then looks at the lake with their rights."),
  ];
}

async function review(query, corpus) {
  const found = await get("v1/access", { ...query, limit: 1 });
  const list = corpus ? documents(query, corpus) : entries(query);
  const back = h("a", { href: link({ corpus: "", after: "" }) }, "All that they can read");
  return [rights(found), corpus && h("div.bar", h("h2.grow", `Documents of ${corpus}`), back), list.element];
}

/** Groups come with a token, so one person can hold several sets of rights. */
function rights({ person, holds, commit: id }) {
  const spelt = ({ role, groups }) => `${role}, in ${groups.length ? groups.join(" and ") : "no group"}`;
  const others = holds.filter((held) => spelt(held) !== spelt(person));
  const other = (held) =>
    h("a", { href: link({ role: held.role, groups: held.groups.join("\n"), after: "" }) }, spelt(held));
  const onsubmit = (event) => {
    event.preventDefault();
    go({ ...Object.fromEntries(new FormData(event.target)), after: "" });
  };
  return h("div.card",
    h("p", h("strong", person.subject), ` as ${spelt(person)}, at `, commit(id)),
    others.length === holds.length && h("p.warning",
      "No valid token gives them these rights. If they use the company’s sign-in, set the role and groups that it gives."),
    others.map((held) => h("p", "They hold a token as ", other(held), ".")),
    h("details", { open: !holds.length },
      h("summary", "Try another role or other groups"),
      h("form.bar.who", { onsubmit }, roleField(person.role), groupsField(person.groups), h("button", "Try")),
    ),
  );
}

const entries = (query) =>
  listing({
    label: "What they can read",
    head: ["Name", "Kind", "May"],
    path: "v1/access",
    query: () => query,
    rows: ({ entries }) => entries.map((entry) =>
      h("tr", h("td.name", entry.name), h("td", KINDS[entry.kind] ?? entry.kind), h("td", may(entry)))),
    none: empty("access", "Nothing at this ref"),
  });

function may({ name, kind, writable, documents, obstacle }) {
  if (kind === "corpus") return h("a", { href: link({ corpus: name, after: "" }) }, `read ${count(documents, "document")}`);
  if (obstacle) return ["see its query, but not its rows", h("small", `They are told: ${obstacle}`)];
  return writable ? "read and write" : "read";
}

const documents = (query, corpus) =>
  listing({
    label: "Their documents",
    head: ["Document", "Status", "Readers"],
    path: url`v1/access/corpora/${corpus}`,
    query: () => query,
    rows: ({ documents }) => documents.map(({ path, status, allow }) =>
      h("tr", h("td.name", path), h("td", h(`span.badge.${status}`, status)), h("td", chips(allow)))),
    none: empty("documents", "None of its documents"),
  });
