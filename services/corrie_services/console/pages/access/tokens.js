// Tokens: list, issue and revoke.

import { post, request, url } from "../../api.js";
import { h } from "../../dom.js";
import { ago } from "../../format.js";
import { field, openDialog, openForm } from "../../parts/dialogs.js";
import { unseen } from "../../parts/grid.js";
import { icon } from "../../parts/icons.js";
import { listing } from "../../parts/paging.js";
import { action, empty, toast } from "../../parts/states.js";
import { go, here, link } from "../../place.js";
import { filtered, groupsField, groupsIn, knownUsers, roleField, suggesting, userIn } from "./fields.js";

const FILTER = "Filter by name";

export function tokensView({ subject, ended, caller }) {
  const controls = [
    h("input", { type: "search", name: "subject", value: subject, "aria-label": FILTER, placeholder: FILTER }),
    h("label.inline", h("input", { type: "checkbox", name: "ended", checked: Boolean(ended) }), "Revoked and expired too"),
  ];
  const list = listing({
    label: "Tokens",
    head: ["Name", "Role", "Groups", "Issued", "Expires", unseen("Actions")],
    path: "v1/tokens",
    query: () => ({ subject: here().subject, ended: here().ended }),
    rows: ({ tokens }) => tokens.map((token) => row(token, caller)),
    none: empty("access", "No such token", "People who use the company’s sign-in need none."),
  });
  return filtered(controls, list, h("button.primary", { onclick: issue }, icon("plus"), "New token"));
}

function row(token, caller) {
  const { id, subject, role, groups, created_at, expires_at, revoked } = token;
  const end = revoked ? "revoked" : new Date(expires_at) < Date.now() && "expired";
  const until = h("time", { datetime: expires_at }, `until ${expires_at.slice(0, 10)}`);
  const label = `Revoke token ${id} of ${subject}`;
  const reads = link({ page: "access", view: "person", subject, role, groups: groups.join("\n") });
  return h("tr",
    h("td.name", h("a", { href: reads, title: "What can they read?" }, subject), h("small", id)),
    h("td", role),
    h("td", groups.map((group) => h("span.chip", group))),
    h("td.muted", ago(created_at)),
    h("td.muted", end ? h("span.badge.removed", end) : until),
    h("td.actions",
      !end && h("button.small", { "aria-label": label, onclick: () => revoke(token, caller) }, "Revoke"),
    ),
  );
}

function issue() {
  const submit = async (form) => {
    const [subject, groups] = [userIn(form.get("subject")), groupsIn(form.get("groups"))];
    const made = await post("v1/tokens", { subject, groups, role: form.get("role"), days: Number(form.get("days")) });
    // Closed first, so that the focus does not return to the page once the secret shows.
    dialog.close();
    showSecret(made);
  };
  const dialog = openForm({ title: "New token", verb: "Issue", submit },
    field("Name", suggesting({ name: "subject", required: true, maxlength: 255 }, knownUsers),
      "The person or program that will use it."),
    h("div.pair",
      roleField(),
      field("Days until it expires",
        h("input", { type: "number", name: "days", value: 90, min: 1, max: 3650, required: true })),
    ),
    groupsField(),
  );
}

function showSecret({ subject, token }) {
  const secret = h("input.secret", { value: token, readonly: true, onfocus: () => secret.select() });
  const copy = async (button) => {
    await navigator.clipboard.writeText(token);
    button.textContent = "Copied";
  };
  const dialog = openDialog("dialog", `Token for ${subject}`,
    field("Secret", secret, "Copy it now. Corrie keeps only its hash, so nobody can see it again."),
    h("footer",
      navigator.clipboard && action("button", {}, "Copy", copy),
      h("button.primary", { onclick: () => dialog.close() }, "Done"),
    ),
  );
  dialog.addEventListener("close", () => go());
  secret.focus();
}

function revoke({ id, subject }, caller) {
  const submit = async () => {
    await request("DELETE", url`v1/tokens/${id}`);
    toast(`Revoked a token of ${subject}.`);
    go();
  };
  openForm({ title: `Revoke this token of ${subject}?`, verb: "Revoke", danger: true, submit },
    h("p", "It stops working at once, and for good."),
    subject === caller.subject && h("p.warning", "If you signed in with this token, you will be signed out."),
  );
}
