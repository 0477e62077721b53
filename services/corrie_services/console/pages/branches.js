// Branches and tags: what each would bring to another, merging it, and how it came about.
//
// The address holds `into`, the branch to merge into, or `from`, one whose changes to take in.

import { call, get, post, url } from "../api.js";
import { h } from "../dom.js";
import { pageHeader } from "../parts/controls.js";
import { field, openForm } from "../parts/dialogs.js";
import { icon } from "../parts/icons.js";
import { toast } from "../parts/states.js";
import { go, link } from "../place.js";
import { checkList } from "./branches/checks.js";
import { history } from "./branches/history.js";
import { commitCard, reviewCards } from "./branches/review.js";

export async function branchesPage(context) {
  const { ref, refs, mayWrite } = context;
  const current = refs.find(({ name }) => name === ref);
  const item = ({ name, kind, protected: guarded }) =>
    h("a", { href: link({ page: "branches", ref: name }), "aria-current": name === ref && "true" },
      icon(kind === "tag" ? "tag" : "branches"), h("span.grow", name), guarded && h("span.chip", "protected"),
    );
  const rank = ({ name, kind }) => (name === "main" ? 0 : kind === "branch" ? 1 : 2);
  const ordered = refs.toSorted((one, other) => rank(one) - rank(other));
  return [
    pageHeader("Branches", "Tables, documents, files and datasets share one history.",
      mayDelete(current, context) && h("button", { onclick: () => askDeletion(current) }, `Delete ${current.kind}`),
      mayWrite && h("button.primary", { onclick: () => askNewRef(ref) }, icon("plus"), "New"),
    ),
    h("div.split",
      h("nav.card.list", { "aria-label": "Branches and tags" }, ordered.map(item)),
      h("div", details(current, context)),
    ),
  ];
}

function details(current, context) {
  const { ref, refs } = context;
  if (!current) return [commitCard(ref), history(ref)];
  const protection = current.protected && protectionCard(current);
  if (ref === "main") return [protection, history(ref)];
  const other = (name) => refs.find((each) => each.name === name && each.kind === "branch" && name !== ref);
  const from = current.kind === "branch" && other(context.from);
  const [source, target] = from ? [from, current] : [current, other(context.into) ?? other("main")];
  const review = get(url`v1/refs/${source.name}/review`, { against: target.name });
  const own = !from && review.then(({ ahead }) => ({ ids: ahead, label: `not in ${target.name}` }), () => null);
  const lost = [context.from, context.into].find((name) => name && !refs.some((each) => each.name === name));
  const note = lost && h("p.warning", `There is no branch ${lost}, so this compares with ${target.name}.`);
  return [note, reviewCards(review, source, target, context), !from && protection, history(ref, own)];
}

const protectionCard = ({ name, checks }) =>
  h("section.card", { "aria-label": "Protection" },
    h("header", h("h2", `${name} is protected`)),
    h("p", checks.length ? "It changes only by merges that pass these checks." : "It changes only by merges."),
    checkList(checks.map((query) => ({ query }))),
  );

function mayDelete(ref, { caller, mayWrite, isAdmin }) {
  if (!mayWrite || !ref || ref.name === "main" || ref.protected) return false;
  return ref.kind === "branch" || isAdmin || ref.created_by === caller.subject;
}

function askNewRef(source) {
  async function submit(form) {
    const { name } = await post("v1/refs", Object.fromEntries(form));
    go({ page: "branches", ref: name });
  }
  openForm({ title: "New branch or tag", verb: "Create", submit },
    field("Name", h("input", { name: "name", required: true, autocomplete: "off" })),
    h("div.pair",
      field("Kind", h("select", { name: "kind" }, h("option", "branch"), h("option", "tag"))),
      field("From", h("input", { name: "source", value: source, required: true })),
    ),
  );
}

function askDeletion({ name, kind }) {
  async function submit() {
    const deleted = await call("DELETE", url`v1/refs/${name}`);
    toast(`Deleted ${name}, which was at ${deleted.commit.slice(0, 12)}.`, "warning");
    go({ page: "branches", ref: "main" }, { replace: true });
  }
  openForm({ title: `Delete the ${kind} ${name}?`, verb: "Delete", danger: true, submit },
    h("p", "Until garbage is collected, it can be made again from its last commit, which you will be told."),
  );
}
