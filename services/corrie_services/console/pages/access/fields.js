// The fields that the Access page's views share.

import { get } from "../../api.js";
import { fill, h } from "../../dom.js";
import { options } from "../../parts/controls.js";
import { field } from "../../parts/dialogs.js";
import { amend } from "../../place.js";

const ROLES = { reader: "reader", writer: "writer", admin: "admin" };
let lists = 0;

export const roleField = (role = "reader") =>
  field("Role", h("select", { name: "role" }, options(ROLES, role)));

/** A group's name can hold commas and spaces. */
export const groupsField = (groups = []) =>
  field("Groups", h("textarea", { name: "groups", rows: 2 }, groups.join("\n")), "One on each line.");

export const userIn = (text) => text.trim().replace(/^user:/, "");

export const groupsIn = (text = "") =>
  text.split("\n").map((line) => line.trim().replace(/^group:/, "")).filter(Boolean);

/** An input that suggests what `suggest(text)` promises. Without suggestions it works as well. */
export function suggesting(attributes, suggest) {
  const list = h("datalist", { id: `suggestions-${++lists}` });
  const input = h("input", { ...attributes, list: list.id, autocomplete: "off" });
  const refresh = async () => {
    const text = input.value;
    const names = await suggest(text).catch(() => []);
    if (text === input.value) fill(list, names.map((value) => h("option", { value })));
  };
  input.addEventListener("focus", refresh);
  input.addEventListener("input", refresh);
  return [input, list];
}

export const knownPrincipals = async (filter) => (await get("v1/principals", { filter })).principals;

export const knownUsers = async (text) =>
  (await knownPrincipals(text || "user:"))
    .filter((name) => name.startsWith("user:"))
    .map((name) => name.slice("user:".length));

/** A bar of filters, which live in the address, above the `listing` whose query reads them there. */
export function filtered(controls, list, ...tools) {
  const oninput = ({ target }) => {
    const value = target.type === "checkbox" ? target.checked && "yes" : target.value.trim();
    amend({ [target.name]: value, after: "" }, { replace: true });
    list.show();
  };
  return [h("div.bar.tools", { oninput }, controls, h("span.grow"), tools), list.element];
}
