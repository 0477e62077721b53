// A query, and its result as a grid, a chart or a file.

import { get, post, request, save, url } from "../api.js";
import { fill, h } from "../dom.js";
import { commit, count, duration } from "../format.js";
import { chart } from "../parts/chart.js";
import { grid } from "../parts/grid.js";
import { icon } from "../parts/icons.js";
import { action, empty, load, toast } from "../parts/states.js";
import { draft } from "../place.js";

const ROWS_SHOWN = 1000;
const quote = (table) => table.split(".").map((part) => `"${part}"`).join(".");

export async function sqlPage({ ref }) {
  const { tables, views } = await get(url`v1/refs/${ref}/entries`);
  const editor = h("textarea", { "aria-label": "Query", rows: 6, spellcheck: "false", required: true, "data-first": true },
    draft("sql").get() ?? (tables.length ? `select *\nfrom ${quote(tables[0])}\nlimit 100` : ""),
  );
  const output = h("section.output", { "aria-label": "Output" },
    empty("sql", "Run a query to see its rows", "DuckDB’s SQL, read-only, on the tables of this ref."),
  );
  const run = (query) => load(output, () => result(query, ref, output), "Running…");
  const form = h("form.card.editor",
    {
      oninput: () => draft("sql").set(editor.value),
      onkeydown: (event) => event.key === "Enter" && (event.ctrlKey || event.metaKey) && form.requestSubmit(),
      onsubmit: (event) => {
        event.preventDefault();
        run(editor.value);
      },
    },
    editor,
    h("div.bar", h("small.grow", h("kbd", "Ctrl"), " ", h("kbd", "Enter"), " runs it"), h("button.primary", "Run")),
  );
  const preview = (table) => run(`select * from ${quote(table)} limit 100`);
  return [
    h("header.page", h("div", h("h1", "SQL"), h("p", `${count(tables.length, "table")} at ${ref}.`))),
    h("div.split",
      h("aside.card.list", { "aria-label": "Tables" },
        [...tables, ...views].map((table) => tableOutline(table, ref, preview)),
        !tables.length && h("p.muted", "No tables yet. Add one with ", h("code", "corrie table import"), "."),
      ),
      h("div", form, output),
    ),
  ];
}

function tableOutline(table, ref, preview) {
  const columns = h("div");
  const describe = async () => {
    const { rows } = await post("v1/sql", { query: `describe ${quote(table)}`, ref });
    return [
      h("dl", rows.map(([name, type]) => [h("dt", name), h("dd", { title: type }, type.toLowerCase())])),
      h("button.link", { onclick: () => preview(table) }, "Show some rows"),
    ];
  };
  return h("details", { ontoggle: () => columns.hasChildNodes() || load(columns, describe) }, h("summary", table), columns);
}

async function result(query, ref, output) {
  const started = performance.now();
  const reply = await post("v1/sql", { query, ref, max_rows: ROWS_SHOWN });
  const rows = `${reply.truncated ? "The first " : ""}${count(reply.rows.length, "row")}`;
  const view = h("div", grid(reply));
  const views = { Table: () => grid(reply), Chart: () => chart(reply, Math.max(output.clientWidth, 320)) };
  const choice = (name) =>
    h("label", h("input", { type: "radio", name: "view", checked: name === "Table", onchange: () => fill(view, views[name]()) }), name);

  // At the result's commit, so the file matches the screen even if the branch has moved.
  const download = (extension, accept) =>
    action("button.quiet", { "aria-label": `Download ${extension.toUpperCase()}` }, [icon("download"), extension.toUpperCase()], async () => {
      const file = await request("POST", "v1/sql", { json: { query, ref: reply.commit }, accept });
      await save(file, `result.${extension}`);
      if (file.headers.get("Corrie-Truncated") === "true") {
        toast("The file stops at the server’s cap. Use corrie sql for all the rows.", "warning");
      }
    });

  return [
    h("div.bar.tools",
      h("div.switch", { role: "radiogroup", "aria-label": "View" }, Object.keys(views).map(choice)),
      h("p.grow.muted", { role: "status" }, `${rows} in ${duration(performance.now() - started)} at `, commit(reply.commit)),
      h("div", download("csv", "text/csv"), download("json", "application/json")),
    ),
    view,
  ];
}
