// Grants, which narrow who may read and write tables, views, files and datasets.

import { get, post, request, url } from "../../api.js";
import { fill, h } from "../../dom.js";
import { options } from "../../parts/controls.js";
import { field, openForm } from "../../parts/dialogs.js";
import { unseen } from "../../parts/grid.js";
import { icon } from "../../parts/icons.js";
import { listing } from "../../parts/paging.js";
import { spellingNote } from "../../parts/readers.js";
import { action, empty, toast } from "../../parts/states.js";
import { go } from "../../place.js";
import { knownPrincipals, suggesting } from "./fields.js";

const SCOPES = { table: "table or view", namespace: "namespace", dataset: "dataset", files: "set of files" };
const LEVELS = { read: "read", write: "read and write" };
// What stands in for the last grant on a name once that is revoked.
const ADMINS_ONLY = "admins only";

export function grantsView({ ref }) {
  return [
    h("div.bar.tools",
      h("p.grow.muted", "A name is open to every role until its first grant. Grants hold on every ref."),
      action("button.primary", {}, [icon("plus"), "New grant"], () => add(ref)),
    ),
    listing({
      label: "Grants",
      head: ["On", "Who", "May", unseen("Actions")],
      path: "v1/grants",
      rows: ({ grants }) => grants.map(row),
      none: empty("access", "No grants", "Everyone with a token can read every table, view, file and dataset."),
    }).element,
  ];
}

function row(grant) {
  const { scope, name, principal, level } = grant;
  const isHeld = principal !== ADMINS_ONLY;
  return h("tr",
    h("td.name", name, h("small", SCOPES[scope] ?? scope)),
    h("td", h(isHeld ? "span.chip" : "span.muted", principal)),
    h("td", isHeld && LEVELS[level]),
    h("td.actions",
      isHeld && h("button.small", { "aria-label": `Revoke ${principal} on ${name}`, onclick: () => revoke(grant) }, "Revoke"),
      h("button.quiet", { "aria-label": `Reopen ${name}`, onclick: () => reopen(grant) }, "Reopen"),
    ),
  );
}

async function add(ref) {
  const { tables, views, datasets, files } = await get(url`v1/refs/${ref}/entries`);
  const relations = [...tables, ...views];
  const namespaces = new Set(relations.map((name) => (name.includes(".") ? name.split(".")[0] : "default")));
  const names = { table: relations, namespace: [...namespaces], dataset: datasets, files };
  const scope = h("select", { name: "scope" }, options(SCOPES));
  const [name, suggestions] = suggesting({ name: "name", required: true }, async () => names[scope.value]);
  const caution = h("div", { role: "status" });
  // A misspelt name would be granted, and leave the real one open.
  const onchange = () => {
    const typed = name.value.trim().toLowerCase().replace(/^default\./, "");
    const isKnown = !typed || names[scope.value].some((known) => known.toLowerCase() === typed);
    fill(caution, !isKnown && h("p.warning", `No ${SCOPES[scope.value]} at ${ref} has this name yet.`));
  };
  const misspelt = h("div", { role: "status" });
  const who = {
    name: "principal", required: true, placeholder: "group:finance",
    onchange: async ({ target }) => fill(misspelt, await spellingNote([target.value.trim()].filter(Boolean), ref)),
  };
  const submit = async (form) => {
    const grant = await post("v1/grants", Object.fromEntries([...form].map(([key, value]) => [key, value.trim()])));
    done(`${grant.principal} may ${LEVELS[grant.level]} ${grant.name}.`);
  };
  openForm({ title: "New grant", verb: "Grant", submit },
    h("div.pair", { onchange }, field("Kind", scope), field("Name", [name, suggestions])),
    caution,
    h("div.pair",
      field("Who", suggesting(who, knownPrincipals)),
      field("May", h("select", { name: "level" }, options(LEVELS))),
    ),
    misspelt,
    h("p.muted", "The first grant on a name closes it to everyone else but admins."),
  );
}

function revoke({ scope, name, principal }) {
  const submit = async () => {
    await request("DELETE", `${url`v1/grants/${scope}/${name}`}/${encodeURIComponent(principal)}`);
    done(`${principal} has no grant on ${name} now.`);
  };
  openForm({ title: `Revoke ${principal} on ${name}?`, verb: "Revoke", danger: true, submit },
    h("p", `${name} stays closed, even if this is its last grant.`));
}

function reopen({ scope, name }) {
  const submit = async () => {
    await request("POST", url`v1/grants/${scope}/${name}/reset`);
    done(`${name} has no grants now.`);
  };
  const unless = scope === "table" ? ", unless its namespace has grants" : "";
  openForm({ title: `Reopen ${name}?`, verb: "Reopen", danger: true, submit },
    h("p", `This drops all of its grants. Everyone can then read it, and every writer change it${unless}.`));
}

function done(message) {
  toast(message);
  go();
}
