// A query's result as a grid, a chart or a file.

import { call, request, save } from "../../api.js";
import { h } from "../../dom.js";
import { commit, count, duration } from "../../format.js";
import { toggle } from "../../parts/controls.js";
import { grid, isNumeric, text } from "../../parts/grid.js";
import { icon } from "../../parts/icons.js";
import { action, load, toast } from "../../parts/states.js";
import { amend, here, link } from "../../place.js";

const ROWS_SHOWN = 1000;
const ROWS_CHARTED = 20_000;
const FILES = {
  csv: { accept: "text/csv", write: csv },
  json: { accept: "application/json", write: JSON.stringify },
};

export async function result({ query, ref, stoppable, oncolumns }) {
  const started = performance.now();
  const fetchRows = (ref, max_rows) =>
    stoppable((signal) => call("POST", "v1/sql", { json: { query, ref, max_rows }, signal }));
  const reply = await fetchRows(ref, ROWS_SHOWN);
  const took = duration(performance.now() - started);
  let charted;
  oncolumns(reply.columns.map(({ name }) => name));

  const view = h("div");
  const views = {
    table: async () => grid(reply),
    async chart() {
      const { chart } = await import("./chart.js");
      charted ??= reply.truncated ? await fetchRows(reply.commit, ROWS_CHARTED) : reply;
      return chart(charted);
    },
  };
  const first = here().view === "chart" ? "chart" : "table";
  const show = (name) => load(view, () => views[name]().catch(stopped));
  const choose = (name) => {
    amend({ view: name === "chart" && name }, { replace: true });
    show(name);
  };

  // A second run could give other rows, as with `random()` or a `limit` with no order. So a whole
  // result is saved from the screen, and only a longer one is fetched, at the same commit.
  async function download(extension, { accept, write }) {
    const name = `result-${reply.commit.slice(0, 12)}.${extension}`;
    if (!reply.truncated) return save(new Response(write(reply)), name);
    await stoppable(async (signal) => {
      const file = await request("POST", "v1/sql", { json: { query, ref: reply.commit }, accept, signal });
      await save(file, name);
      if (file.headers.get("Corrie-Truncated") === "true") {
        toast("The file stops at the server’s cap on rows. Narrow the query to get the rest.", "warning");
      }
    });
  }
  const downloads = Object.entries(FILES).map(([extension, format]) => {
    const label = extension.toUpperCase();
    const named = { "aria-label": `Download ${label}` };
    return action("button.quiet", named, [icon("download"), label], () => download(extension, format));
  });

  // A branch moves on, so a link to these numbers names their commit.
  async function share() {
    const pinned = { q: query, ref: reply.commit.slice(0, 12) };
    // There is no clipboard on plain HTTP, and a browser can refuse it.
    try {
      await navigator.clipboard.writeText(new URL(link(pinned), location));
      toast("Copied a link to this result, at its commit.");
    } catch {
      prompt("A link to this result, at its commit", new URL(link(pinned), location));
    }
  }

  show(first);
  return [
    h("div.bar.tools",
      toggle("View", { table: "Table", chart: "Chart" }, first, choose),
      h("p.grow.muted", { role: "status" },
        `${reply.truncated ? "The first " : ""}${count(reply.rows.length, "row")} in ${took} at `, commit(reply.commit),
      ),
      h("div", action("button.quiet", {}, [icon("link"), "Copy link"], share), downloads),
    ),
    view,
  ];
}

/** What stands in for work that Stop has ended. */
export function stopped(error) {
  if (error.name !== "AbortError") throw error;
  return h("p.muted.stopped", { role: "status" }, "Stopped.");
}

/** As the server writes it: text that a spreadsheet would take for a formula gets an apostrophe. */
function csv({ columns, rows }) {
  const inert = (value) => value.replace(/^(\s*[-=+@＝＋－＠]|[\t\r\n])/, "'$1");
  const quoted = (value) => (/[",;\t\r\n]|^$/.test(value) ? `"${value.replaceAll('"', '""')}"` : value);
  const cell = (value, index) => (value === null ? "" : isNumeric(columns[index]) ? value : quoted(inert(text(value))));
  const lines = [columns.map(({ name }) => quoted(inert(name))), ...rows.map((row) => row.map(cell))];
  return lines.map((line) => `${line.join(",")}\r\n`).join("");
}
