// One page of a folder, or of what a filter finds in it, and what is selected there.

import { url } from "../../api.js";
import { fill, h } from "../../dom.js";
import { count, number } from "../../format.js";
import { breadcrumb } from "../../parts/controls.js";
import { table, unseen } from "../../parts/grid.js";
import { paged } from "../../parts/paging.js";
import { empty, toast } from "../../parts/states.js";
import { amend, here, link } from "../../place.js";
import { offers } from "./actions.js";
import { row } from "./rows.js";
import { ofEntries, ofEverything } from "./selection.js";

const TYPING_MS = 200;

export function folderView(context) {
  const { corpus, ref } = context;
  const folder = (context.folder ?? "").replace(/([^/])$/, "$1/");
  const filter = h("input.grow", {
    type: "search", "aria-label": "Filter", placeholder: "Filter by path, title or reader", maxlength: 200,
    value: context.filter, oninput: () => narrow(TYPING_MS),
  });
  const onlyPending = h("input", { type: "checkbox", checked: Boolean(context.pending), onchange: () => narrow(0) });
  const scope = () => ({ filter: here().filter ?? "", pending: Boolean(here().pending) });
  let timer, asked, lastRow;
  const list = paged({
    path: url`v1/corpora/${corpus}/browse`,
    // The address runs ahead of the list while someone types, and "Select all" must mean what was listed.
    query: () => ({ ...(asked = scope()), folder, ref }),
    draw: (page) => entriesOf(page, asked, { ...context, folder, commit: page.commit, epoch: page.epoch, changed }),
    signal: context.signal,
  });

  list.element.addEventListener("focusin", ({ target }) => (lastRow = target.closest("tbody tr")?.sectionRowIndex));

  function narrow(delay) {
    amend({ filter: filter.value.trim(), pending: onlyPending.checked && "1", after: "" }, { replace: true });
    clearTimeout(timer);
    timer = setTimeout(list.refresh, delay);
  }

  async function changed(message) {
    const place = lastRow;
    await list.refresh();
    if (message) toast(message);
    // The control that had the focus is gone, so go on from its row. Wait for its dialog to go too.
    const names = [...list.element.querySelectorAll(".name > :first-child")];
    const next = names[Math.min(place, names.length - 1)] ?? list.element.querySelector(".table") ?? filter;
    setTimeout(() => next.focus({ preventScroll: true }));
  }

  return [
    breadcrumb(corpus, folder, (folder) => link({ page: "documents", corpus, folder })),
    h("div.bar.tools", filter, context.mayWrite && h("label.inline", onlyPending, "Only pending")),
    list.element,
  ];
}

function entriesOf({ total, folders, documents }, scope, at) {
  const entries = [...folders, ...documents];
  if (!entries.length) return nothing(total, scope);
  const maySelect = at.isAdmin || at.mayCommit;
  const checkbox = (name, onchange) => maySelect && h("input", { type: "checkbox", "aria-label": name, onchange });
  const boxes = entries.map(({ path }) => checkbox(`Select ${path}`, () => select()));
  const wholePage = checkbox("Select this page", () => tick(wholePage.checked));
  const [summary, buttons] = [h("span", { role: "status" }), h("div.bar")];
  const bar = h("div.bar.selection", summary, buttons);

  function tick(isChecked, everything) {
    for (const box of boxes) box.checked = isChecked;
    select(everything);
  }

  function select(everything = false) {
    const ticked = entries.filter((_, index) => boxes[index].checked);
    const selection = everything ? ofEverything(total, scope) : ofEntries(ticked);
    const { documents, pending } = ticked.length ? selection : total;
    const hadFocus = buttons.contains(document.activeElement);
    const quiet = (label, onclick) => h("button.quiet", { onclick }, label);
    bar.classList.toggle("active", ticked.length > 0);
    fill(summary,
      count(documents, "document"),
      ticked.length > 0 && " selected",
      pending > 0 && `, ${number(pending)} pending`,
    );
    if (!maySelect) return;
    wholePage.checked = ticked.length === entries.length;
    wholePage.indeterminate = ticked.length > 0 && !wholePage.checked;
    fill(buttons,
      selection.documents < total.documents &&
        quiet(`Select all ${number(total.documents)}`, () => tick(true, true)),
      ticked.length > 0 && [
        quiet("Clear", () => tick(false)),
        offers(selection, at).map(({ verb, open }) => h("button.small", { onclick: open }, verb)),
      ],
    );
    if (hadFocus) buttons.querySelector("button").focus();
  }

  select();
  const head = [
    maySelect && h("th.tick", wholePage), "Name", "Status", "Readers", "Changed",
    maySelect && unseen("Actions"),
  ];
  const rows = entries.map((entry, index) => row(entry, boxes[index], at));
  return [bar, table("Documents", head.filter(Boolean), rows)];
}

function nothing(total, { filter, pending }) {
  if (total.documents) return empty("documents", "No more documents", "The rest are on earlier pages.");
  if (filter) return empty("documents", "No documents match", "None that you may read here has all those words.");
  if (pending) return empty("documents", "Nothing is pending", "No document here waits for approval.");
  return empty("documents", "No documents in this folder", "It has none that you may read.");
}
