// A set of raw files, by folder.

import { saveFile, url } from "../../api.js";
import { h } from "../../dom.js";
import { ago, commit, count, size } from "../../format.js";
import { breadcrumb } from "../../parts/controls.js";
import { unseen } from "../../parts/grid.js";
import { icon } from "../../parts/icons.js";
import { listing } from "../../parts/paging.js";
import { literal } from "../../parts/queries.js";
import { action, empty } from "../../parts/states.js";
import { link } from "../../place.js";
import { entryFrame, select, sqlLink } from "./entry.js";
import { lineage } from "./lineage.js";

const PAGE = 100;

export async function filesEntry(entry) {
  const source = `files(${literal(entry.name)})`;
  const totals = h("span");
  select(entry, `select count(*), coalesce(sum(size), 0) from ${source}`).then(
    ({ rows: [[files, bytes]] }) => totals.append(`${count(files, "file")}, ${size(bytes)}`),
    () => totals.append("not counted"),
  );
  return entryFrame(entry, {
    facts: ["Files", totals, commit(entry.commit)],
    action: sqlLink(source),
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
    const download = () => saveFile(name, path, ref);
    return h("tr",
      h("td.name", h("span", icon("documents"), file)),
      h("td.muted.size", size(bytes)),
      h("td.muted", ago(modified)),
      h("td.end", action("button.quiet", { "aria-label": `Download ${file}` }, icon("download"), download)),
    );
  }

  const list = listing({
    label: "Files",
    head: ["Name", "Size", "Changed", unseen("Download")],
    path: url`v1/files/${name}`,
    query: () => ({ ref, prefix, delimiter: "/", limit: PAGE }),
    rows: ({ folders, files }) => [...folders.map(folderRow), ...files.map(fileRow)],
    none: empty("folder", "No files here", "This folder is empty at this ref."),
    signal: entry.signal,
  });
  return h("div.files", prefix && breadcrumb(name, prefix, inside), list.element);
}
