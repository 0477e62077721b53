// A query, and its result. The address holds the query that was run, and a draft the text since.

import { get, url } from "../api.js";
import { fill, h } from "../dom.js";
import { pageHeader } from "../parts/controls.js";
import { relation, someRowsOf } from "../parts/queries.js";
import { locate } from "../parts/refs.js";
import { empty, load } from "../parts/states.js";
import { amend, draft, go } from "../place.js";
import { sqlEditor } from "./sql/editor.js";
import { result, stopped } from "./sql/result.js";
import { describer, tableList } from "./sql/tables.js";

const preview = (table) => someRowsOf(relation(table));

export async function sqlPage({ ref, q: linked, signal }) {
  const { tables, views } = await get(url`v1/refs/${ref}/entries`);
  const schema = { names: [...tables, ...views], columnsOf: describer(ref) };
  const kept = draft("sql");
  // Edits come back at the address where they were made. A link to another query shows that one.
  const { text: typed, over } = kept.get() ?? {};
  const text = (linked && linked !== over ? linked : typed) ?? (tables.length ? preview(tables[0]) : "");

  const editor = sqlEditor({ text, schema, onrun: () => run(), onchange: edited });
  const stop = h("button.danger", { hidden: true, onclick: halt }, "Stop");
  const start = h("button.primary", { onclick: () => run() }, "Run");
  const [origin, body] = [h("div.origin"), h("div")];
  let [ran, running, pending, columns] = [linked, new AbortController(), 0];

  function edited() {
    kept.set({ text: editor.text(), over: ran });
    showOrigin();
  }

  /** Once the text has moved on, the output is headed by the query that made it. */
  function showOrigin() {
    const stale = ran && ran.trim() !== editor.text().trim();
    fill(origin, stale && [h("p", "The text has changed. This output is from:"), h("pre", { tabindex: 0 }, ran)]);
  }

  /** Work that Stop ends, as does leaving the page. The server drops a query when its request closes. */
  async function stoppable(work) {
    pending += 1;
    stop.hidden = false;
    try {
      return await work(AbortSignal.any([running.signal, signal]));
    } finally {
      pending -= 1;
      if (!pending && document.activeElement === stop) start.focus();
      stop.hidden = !pending;
    }
  }

  function halt() {
    running.abort();
    running = new AbortController();
  }

  function run() {
    if (!editor.text().trim()) return editor.focus();
    halt();
    amend({ q: (ran = editor.text()) });
    edited();
    show(ran);
  }

  const show = (query) => load(body, () => result({ query, ref, stoppable, oncolumns }).catch(explain), "Running…");

  /** What was chosen for a chart of other columns would mislead. */
  function oncolumns(names) {
    if (columns && columns !== String(names)) amend({ kind: "", x: "", y: "", by: "" }, { replace: true });
    columns = String(names);
  }

  async function explain(error) {
    if (error.problem?.status === 404 && (await locate(ref, [])).lost && !signal.aborted) go();
    return stopped(error);
  }

  function open(table) {
    editor.replace(preview(table));
    run();
  }

  if (linked) {
    if (typed === over) kept.set({ text, over: linked });
    showOrigin();
    show(linked);
  } else {
    fill(body, empty("sql", "Run a query to see its rows", "DuckDB’s SQL, read-only, on the tables of this ref."));
  }
  return [
    pageHeader("SQL", `Queries on the tables and views at ${ref}.`),
    h("div.split",
      tableList(schema, open),
      h("div",
        h("div.card.editor",
          editor.element,
          h("div.bar", h("small.grow", h("kbd", "Ctrl"), " ", h("kbd", "Enter"), " runs it"), stop, start),
        ),
        h("section.output", { "aria-label": "Output" }, origin, body),
      ),
    ),
  ];
}
