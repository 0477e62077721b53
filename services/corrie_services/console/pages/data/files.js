// A set of raw files, by folder.

import { call, request, save, url } from "../../api.js";
import { h } from "../../dom.js";
import { ago, commit, count, size } from "../../format.js";
import { table } from "../../parts/grid.js";
import { icon } from "../../parts/icons.js";
import { action, empty } from "../../parts/states.js";
import { link } from "../../place.js";
import { entryFrame, literal, paged, select, sqlLink } from "./entry.js";
import { lineage } from "./lineage.js";

const PAGE = 100;

export async function filesEntry(entry) {
  const from = `from files(${literal(entry.name)})`;
  const totals = h("span");
  select(entry, `select count(*), coalesce(sum(size), 0) ${from}`).then(
    ({ rows: [[files, bytes]] }) => totals.append(`${count(files, "file")}, ${size(bytes)}`),
    () => totals.append("not counted"),
  );
  return entryFrame(entry, {
    facts: ["Files", totals, commit(entry.commit)],
    action: sqlLink(`select *\n${from}\nlimit 100`),
  }, {
    Files: async () => browser(entry),
    Lineage: () => lineage(entry),
  });
}

function browser(entry) {
  const { name, commit: ref } = entry;
  const prefix = entry.folder?.replace(/\/?$/, "/") ?? "";
  const inside = (folder) => link({ page: "data", files: name, folder });

  const folderRow = (path) =>
    h("tr",
      h("td.name", { colspan: 4 }, h("a", { href: inside(path) }, icon("folder"), path.slice(prefix.length, -1))),
    );

  function fileRow({ path, size: bytes, modified }) {
    const file = path.slice(prefix.length);
    // The page may call only its own origin, so it cannot follow a redirect to the store.
    const download = async () =>
      save(await request("GET", url`v1/files/${name}/content/${path}`, { query: { ref, redirect: false } }), file);
    return h("tr",
      h("td.name", h("span", icon("documents"), file)),
      h("td.muted.size", size(bytes)),
      h("td.muted", ago(modified)),
      h("td.end", action("button.quiet", { "aria-label": `Download ${file}` }, icon("download"), download)),
    );
  }

  async function read(after, signal) {
    const query = { ref, prefix, after, delimiter: "/", limit: PAGE };
    const { folders, files, next } = await call("GET", url`v1/files/${name}`, { query, signal });
    const rows = [...folders.map(folderRow), ...files.map(fileRow)];
    const head = ["Name", "Size", "Modified", h("th", h("span.unseen", "Download"))];
    if (!rows.length) return { content: empty("folder", "No files here", "This folder is empty at this ref.") };
    return { content: table("Files", head, rows), next };
  }

  const parts = prefix.split("/").slice(0, -1);
  const crumbs = [name, ...parts].map((part, depth) =>
    depth === parts.length
      ? h("strong", { "aria-current": "location" }, part)
      : h("a", { href: inside(parts.slice(0, depth).map((each) => `${each}/`).join("")) }, part));
  return h("div.files",
    prefix && h("nav.crumbs", { "aria-label": "Folder" }, crumbs.map((crumb) => h("span", crumb))),
    paged(entry, read).element,
  );
}
