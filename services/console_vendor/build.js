// Bundles what the entry points export, and gathers the licence of each package that went in.

import { readdirSync, readFileSync, writeFileSync } from "node:fs";
import { build } from "esbuild";

const outdir = "../corrie_services/console/vendor";
const { metafile } = await build({
  entryPoints: ["codemirror.js", "plot.js"],
  outdir,
  bundle: true,
  format: "esm",
  minify: true,
  metafile: true,
  lineLimit: 500,
  banner: { js: "// Made by `make vendor`. The licences are in LICENSES.txt." },
});

const inputs = Object.values(metafile.outputs).flatMap((output) => Object.keys(output.inputs));
const folders = new Set(inputs.flatMap((path) => path.match(/.*node_modules\/(?:@[^/]+\/)?[^/]+/) ?? []));
const notices = [...folders].sort().map((folder) => {
  const read = (file) => readFileSync(`${folder}/${file}`, "utf8");
  const { name, version } = JSON.parse(read("package.json"));
  const licence = readdirSync(folder).find((file) => /^licen[cs]e/i.test(file));
  if (!licence) throw new Error(`${name} has no licence file.`);
  return `==== ${name} ${version}\n\n${read(licence).trim()}\n`;
});
writeFileSync(`${outdir}/LICENSES.txt`, notices.join("\n"));
