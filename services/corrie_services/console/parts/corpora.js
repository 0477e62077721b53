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
  const chooser = corpora.length > 0 && h("label.inline", "Corpus",
    h("select", { onchange: (event) => go({ page, corpus: event.target.value }) },
      !corpus && h("option", { selected: true, disabled: true }, wanted),
      corpora.map(({ name }) => h("option", { selected: name === corpus?.name }, name)),
    ),
  );
  return { corpus, chooser };
}

/** What a page shows without a corpus. Only an admin can tell an absent one from a closed one. */
export function noCorpus({ corpus, isAdmin, mayWrite, mayCommit }, howToAdd) {
  const documents = corpus ? `No documents in ${corpus}` : "No documents";
  return empty("documents", `${documents} ${isAdmin ? "at this ref yet" : "that you may read"}`,
    !mayWrite && "A document shows here once it is approved and you are among its readers. Ask an admin for access.",
    mayWrite && !isAdmin && "A document that you add shows here only if you are among its readers. ",
    mayWrite && (mayCommit ? howToAdd : "To add some, choose a branch that is not protected."),
  );
}
