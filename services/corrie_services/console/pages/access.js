// For admins: who can get in, what they can read, and what they did.

import { h } from "../dom.js";
import { link } from "../place.js";
import { auditView } from "./access/audit.js";
import { grantsView } from "./access/grants.js";
import { personView } from "./access/person.js";
import { tokensView } from "./access/tokens.js";

const VIEWS = [
  { name: "tokens", title: "Tokens", render: tokensView },
  { name: "grants", title: "Grants", render: grantsView },
  { name: "person", title: "People", render: personView },
  { name: "audit", title: "Audit log", render: auditView },
];

export async function accessPage(context) {
  const current = VIEWS.find(({ name }) => name === context.view) ?? VIEWS[0];
  const tab = ({ name, title }) =>
    h("a", { href: link({ page: "access", view: name }), "aria-current": name === current.name && "page" }, title);
  return [
    h("header.page", h("div", h("h1", "Access"), h("p", "Who can get in, what they can read, and what they did."))),
    h("nav.views", { "aria-label": "Access" }, VIEWS.map(tab)),
    await current.render(context),
  ];
}
