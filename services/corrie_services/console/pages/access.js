// For admins: who can get in, what they can read, and what they asked and opened.

import { pageHeader, tabs } from "../parts/controls.js";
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
  const tab = ({ name, title }) => ({ title, href: link({ page: "access", view: name }), isCurrent: name === current.name });
  return [
    pageHeader("Access", "Who can get in, what they can read, and what they asked and opened."),
    tabs("Access", VIEWS.map(tab)),
    await current.render(context),
  ];
}
