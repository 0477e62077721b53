// The ref that every page reads: choosing it, and saying when it is not the lake of today.

import { get, url } from "../api.js";
import { h } from "../dom.js";
import { commit, dated } from "../format.js";
import { go, link } from "../place.js";
import { field, openForm } from "./dialogs.js";
import { icon } from "./icons.js";
import { load } from "./states.js";

const COMMITS_OFFERED = 20;

const log = async (ref, limit) => (await get(url`v1/refs/${ref}/log`, { limit })).commits;

/** A `note` to show above the page, unless the ref is a branch. If it is `lost`, main stands in. */
export async function locate(ref, refs) {
  const known = refs.find(({ name }) => name === ref);
  if (known?.kind === "branch") return {};
  try {
    const [found] = await log(ref, 1);
    return { note: describe(ref, found, refs) };
  } catch (error) {
    if (![400, 404, 422].includes(error.problem?.status)) throw error;
    return { lost: true, note: note(h("p.grow", h("strong", "This is main, in place of ", ref, ". "), error.message)) };
  }
}

function describe(ref, { id, time, author, message }, refs) {
  const branches = refs.filter(({ kind }) => kind === "branch");
  const home = branches.find(({ name }) => ref.startsWith(`${name}@`));
  const headed = (home ? [home] : branches).filter((branch) => branch.commit === id).map(({ name }) => name);
  const latest = home?.name ?? (headed.includes("main") ? "main" : headed[0]) ?? "main";
  const standing = headed.length ? `The latest commit of ${latest}, for now.` : "This is not the latest commit.";
  const back = (event) => {
    event.preventDefault();
    go({ ref: latest });
  };
  return note(
    h("p.grow",
      h("strong", standing), " ", message.split("\n")[0],
      h("small", dated(time), ` · ${author} · `, commit(id)),
    ),
    h("a", { href: link({ ref: latest }), onclick: back }, `Go to ${latest}`),
  );
}

const note = (...content) => h("div.ref-note", { role: "note" }, icon("history"), content);

export function refPicker(current, refs) {
  const option = (name, label = name) => h("option", { value: name, selected: name === current }, label);
  const group = (label, kind) => {
    const names = refs.filter((ref) => ref.kind === kind).map((ref) => ref.name);
    return names.length > 0 && h("optgroup", { label }, names.map((name) => option(name)));
  };
  const title = "Go to a commit or a time";
  const onclick = () => askRef(title, current.split("@")[0], refs);
  return h("div.ref",
    h("label", { for: "ref" }, "Ref"),
    h("select", { id: "ref", title: current, onchange: (event) => go({ ref: event.target.value }) },
      !refs.some((ref) => ref.name === current) && option(current),
      group("Branches", "branch"),
      group("Tags", "tag"),
    ),
    h("button", { "aria-label": title, title, onclick }, icon("history")),
  );
}

function askRef(title, start, refs) {
  const name = h("input", { value: start, list: "refs", required: true, autocomplete: "off" });
  const time = h("input", { type: "datetime-local", max: "9999-12-31T23:59" });
  async function submit() {
    const instant = time.value && new Date(time.value).toISOString().replace(".000", "");
    const ref = instant ? `${name.value.trim().split("@")[0]}@${instant}` : name.value.trim();
    await log(ref, 1);
    go({ ref });
  }
  const entry = ({ id, message, time }) =>
    h("a", { href: link({ ref: id.slice(0, 12) }), onclick: () => dialog.close() },
      h("span.grow", message.split("\n")[0], h("small", dated(time))),
      commit(id),
    );
  const commits = h("nav.list.commits", { "aria-label": "Latest commits" });
  const dialog = openForm({ title, verb: "Go", submit },
    h("div.pair",
      field("Branch, tag or commit", name),
      field("As it was at", time, "Optional. In your time zone."),
    ),
    commits,
  );
  dialog.append(h("datalist", { id: "refs" }, refs.map(({ name }) => h("option", name))));
  load(commits, async () => (await log(start, COMMITS_OFFERED)).map(entry));
}
