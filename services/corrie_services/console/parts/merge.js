// Merging: a dry run first, and then a choice of side for each conflict.

import { post, url } from "../api.js";
import { h } from "../dom.js";
import { go } from "../place.js";
import { openForm } from "./dialogs.js";
import { toast } from "./states.js";

export async function openMerge(source, into) {
  const merge = (options) => post(url`v1/refs/${source}/merge`, { into, ...options });
  const { entries, conflicts } = await merge({ dry_run: true }).catch((error) => {
    if (!error.problem?.conflicts?.length) throw error;
    return error.problem;
  });

  async function submit(form) {
    const { commit } = await merge({ keep: Object.fromEntries(form) });
    toast(`Merged ${source} into ${into}, now at ${commit.slice(0, 12)}.`);
    go({ ref: into });
  }

  const conflict = ({ kind, name, cause }) => {
    const side = (value, ref) =>
      h("label.inline", h("input", { type: "radio", name: `${kind}:${name}`, value, required: true }), `Keep ${ref}’s`);
    return h("fieldset", h("legend", `${kind} ${name}`), h("p", cause), h("div.bar", side("source", source), side("target", into)));
  };
  openForm({ title: `Merge ${source} into ${into}`, verb: "Merge", submit },
    conflicts
      ? [h("p", "Both sides changed these. The side that you keep replaces the other’s changes."), conflicts.map(conflict)]
      : [h("p", "No conflicts. One commit brings in:"), h("ul", entries.map(({ kind, name }) => h("li", `${kind} ${name}`)))],
  );
}
