// A list of readers: as chips, and as a field that suggests known users and groups.

import { get } from "../api.js";
import { fill, h } from "../dom.js";
import { icon } from "./icons.js";

const SUGGESTIONS = 8;
const PRINCIPAL = /^(everyone$|(user|group):.)/;
// Only where a principal follows: the commas of `group:CN=Pay,OU=Groups` are part of the name.
const BETWEEN_PRINCIPALS = /[,;\s]+(?=user:|group:|everyone\s*(?:[,;]|$))/;

export const chips = (readers) =>
  readers.length ? readers.map((reader) => h("span.chip", reader)) : h("span.muted", "admins only");

/** A warning about those that nothing in the lake names yet. A misspelt one would let nobody in. */
export async function spellingNote(readers, ref) {
  const isKnown = (filter) =>
    get("v1/principals", { ref, filter }).then(({ principals }) => principals.includes(filter), () => true);
  const known = await Promise.all(readers.map(isKnown));
  const unknown = readers.filter((_, index) => !known[index]);
  return unknown.length > 0 && h("p.warning", `Not a known name: ${unknown.join("; ")}. Check the spelling, and the case.`);
}

/**
 * Starts from `allow` and, for several documents, from `allow_some` that only a part of them has.
 * `chosen()` gives both as they stand. Only an admin `knowsAll` names, and can be warned of a misspelt one.
 */
export function readersPicker({ ref, allow = [], allow_some = [], hint, knowsAll = true }) {
  const [all, some] = [new Set(allow), new Set(allow_some)];
  const picked = h("ul.picked", { "aria-label": "Readers" });
  const suggestions = h("div.suggestions", { role: "group", "aria-label": "Suggestions" });
  const caution = h("div", { role: "status" });
  const input = h("input", {
    "aria-label": "Add a reader", placeholder: "Find a user or group", autocomplete: "off", oninput: suggest, onkeydown,
  });
  let asking;
  const typed = () => input.value.trim();

  function change(readers, isAdded) {
    for (const reader of readers) {
      some.delete(reader);
      all[isAdded ? "add" : "delete"](reader);
    }
    if (isAdded) input.value = "";
    input.focus();
    draw();
    if (!knowsAll) return;
    const added = [...all].filter((reader) => ![...allow, ...allow_some].includes(reader));
    const turn = (asking = spellingNote(added, ref));
    turn.then((note) => turn === asking && fill(caution, note));
  }

  function draw() {
    const chip = (reader) =>
      h(some.has(reader) ? "li.chip.some" : "li.chip", reader, some.has(reader) && h("i", "some"),
        h("button", { type: "button", "aria-label": `Take out ${reader}`, onclick: () => change([reader], false) },
          icon("close")),
      );
    fill(picked, all.size + some.size ? [...all, ...some].map(chip) : h("li.muted", "None"));
    suggest();
  }

  async function suggest() {
    const filter = typed();
    // Or a name that was typed and not added would be lost without a word.
    input.setCustomValidity(filter ? "Pick a reader from the suggestions, or clear this." : "");
    const query = { ref, filter, limit: Math.min(SUGGESTIONS + all.size, 1000) };
    const { principals } = await get("v1/principals", query).catch(() => ({ principals: [] }));
    if (filter !== typed()) return;
    const offer = (reader, note) =>
      h("button.small", { type: "button", onclick: () => change(reader.split(BETWEEN_PRINCIPALS), true) },
        icon("plus"), reader, note && h("i", note));
    const meant = !filter ? [] : PRINCIPAL.test(filter) ? [filter] : [`user:${filter}`, `group:${filter}`];
    fill(suggestions,
      principals.filter((reader) => !all.has(reader)).slice(0, SUGGESTIONS).map((reader) => offer(reader)),
      !meant.some((reader) => principals.includes(reader)) && meant.map((reader) => offer(reader, "new")),
    );
  }

  /** Enter adds a whole principal. After a part of one, it moves on to the suggestions. */
  async function onkeydown(event) {
    if (event.key !== "Enter" || !typed()) return;
    event.preventDefault();
    const readers = typed().split(BETWEEN_PRINCIPALS);
    if (readers.every((reader) => PRINCIPAL.test(reader))) return change(readers, true);
    await suggest();
    suggestions.querySelector("button")?.focus();
  }

  draw();
  return {
    element: h("fieldset.picker", h("legend", "Readers"), picked, input, suggestions, caution, h("small", hint)),
    chosen: () => ({ allow: [...all], allow_some: [...some] }),
  };
}
