// The corpus that a page works on.

import { get } from "../api.js";
import { h } from "../dom.js";
import { go } from "../place.js";
import { empty } from "./states.js";

/**
 * The corpus that the URL names, or else the first, and a control to choose another. The server
 * lists only those in which the caller may read something, so there may be no such `corpus`.
 */
export async function chooseCorpus({ page, ref, corpus: wanted }) {
  const { corpora } = await get("v1/corpora", { ref });
  const corpus = wanted ? corpora.find(({ name }) => name === wanted) : corpora[0];
  const names = corpora.map(({ name }) => name);
  const chooser = corpusChooser(names, corpus?.name ?? wanted, (name) => go({ page, corpus: name }));
  return { corpus, chooser };
}

/** `first` may be an option to put above the corpora. */
export const corpusChooser = (names, chosen, choose, first) =>
  names.length > 0 && h("label.inline", "Corpus",
    h("select", { id: "corpus", onchange: (event) => choose(event.target.value) },
      first,
      chosen && !names.includes(chosen) && h("option", { selected: true, disabled: true }, chosen),
      names.map((name) => h("option", { selected: name === chosen }, name)),
    ),
  );

/** What a page shows without a corpus. Only an admin can tell an absent one from a closed one. */
export function noCorpus({ corpus, isAdmin, mayWrite, mayCommit }, howToAdd) {
  const documents = corpus ? `No documents in ${corpus}` : "No documents";
  return empty("documents", `${documents} ${isAdmin ? "at this ref yet" : "that you may read"}`,
    !mayWrite && "A document shows here once it is approved and you are among its readers. Ask an admin for access.",
    mayWrite && !isAdmin && "A document that you add shows here only if you are among its readers. ",
    mayWrite && (mayCommit ? howToAdd : "To add some, choose a branch that is not protected."),
  );
}
