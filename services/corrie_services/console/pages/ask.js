// Questions and their answers, as a thread. Admins also see the questions that were missed.

import { get } from "../api.js";
import { h } from "../dom.js";
import { pageHeader } from "../parts/controls.js";
import { corpusChooser, noCorpus } from "../parts/corpora.js";
import { icon } from "../parts/icons.js";
import { empty } from "../parts/states.js";
import { draft, go, link } from "../place.js";
import { exchangeCard } from "./ask/exchange.js";
import { missedQuestions } from "./ask/missed.js";
import { newThread, openThread } from "./ask/thread.js";

const LONGEST_QUESTION = 4000;

export async function askPage(context) {
  const { ref, corpus, isAdmin } = context;
  if (isAdmin && context.view === "missed") return missedQuestions(context);
  const names = (await get("v1/corpora", { ref })).corpora.map(({ name }) => name);
  if (context.signal.aborted) return null;
  const header = (...tools) =>
    pageHeader("Ask", "Cited answers, from what you may read.",
      corpusChooser(names, corpus, (name) => go({ corpus: name }), h("option", { value: "" }, "All")),
      tools,
      isAdmin && h("a.button", { href: link({ page: "ask", view: "missed" }) }, "Missed questions"),
    );
  if (corpus && !names.includes(corpus)) return [header(), unknownCorpus(context, names)];
  if (!names.length) {
    const add = h("a", { href: link({ page: "documents" }) }, "Add documents");
    return [header(), noCorpus(context, [add, ", and then ask about them here."])];
  }

  const thread = openThread(context);
  const card = (exchange) => exchangeCard(exchange, thread, { namesCorpus: names.length > 1 && !exchange.corpus });
  const hint = empty("ask", "Every answer shows where it comes from",
    "If the documents may not hold the answer, Corrie says so.");
  const cards = h("div.thread", thread.exchanges().length ? thread.exchanges().map(card).reverse() : hint);
  const restart = h("button", { hidden: hint.parentNode === cards, onclick: newThread }, icon("plus"), "New thread");
  const form = questionForm(corpus, (question) => {
    hint.remove();
    restart.hidden = false;
    cards.prepend(card(thread.add(question)));
  });
  return [header(restart), form, cards];
}

function questionForm(corpus, ask) {
  const unsent = draft("ask.question");
  const input = h("input", {
    "aria-label": "Question",
    placeholder: corpus ? `Ask about ${corpus}…` : "Ask a question…",
    value: unsent.get(),
    maxlength: LONGEST_QUESTION,
    autocomplete: "off",
    required: true,
    "data-first": true,
    oninput: () => unsent.set(input.value),
    onfocus: () => input.setSelectionRange(input.value.length, input.value.length),
  });
  const onsubmit = (event) => {
    event.preventDefault();
    const question = input.value.trim();
    if (!question) return;
    input.value = "";
    unsent.set(undefined);
    ask(question);
  };
  return h("form.question", { onsubmit }, input, h("button.primary", "Ask"));
}

/** Only an admin can tell an absent corpus from a closed one. */
const unknownCorpus = ({ corpus, ref, isAdmin }, names) =>
  empty("documents", `There is no corpus “${corpus}” at ${ref}${isAdmin ? "" : " that you may read"}`,
    isAdmin ? "Check the link and the ref. " : "Check the link, or ask an admin for access. ",
    names.length > 0 && h("a", { href: link({ corpus: "" }) }, "Ask all that you may read"),
  );
