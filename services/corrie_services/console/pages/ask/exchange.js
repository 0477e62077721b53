// One question, its answer, and the passages on which that stands.

import { fill, h } from "../../dom.js";
import { commit } from "../../format.js";
import { marking, prose, spanOf } from "../../parts/prose.js";
import { openReader, originalButton } from "../../parts/reader.js";
import { failure, waiting } from "../../parts/states.js";
import { rating } from "./rating.js";

const MARKERS = /((?:\[\d+\])+)/;

export function exchangeCard(exchange, thread, { namesCorpus }) {
  const body = h("div", { "aria-live": "polite" });
  const finish = () => fill(body, answered(exchange, namesCorpus), footer(exchange, thread));
  const fail = (error) => fill(body, failure(error, () => follow(thread.send(exchange)), "Ask again"));

  function follow(progress) {
    body.ariaBusy = "true";
    progress.onText = (text) => fill(body, text ? h("div.answer", prose(text)) : waiting("Reading the documents…"));
    progress.onText(progress.text);
    progress.done.then(finish, fail).finally(() => (body.ariaBusy = null));
  }

  if (exchange.reply) finish();
  else if (thread.progress(exchange)) follow(thread.progress(exchange));
  else fail(new Error("This question got no answer before the page was left."));
  return h("article.card.exchange", h("h2", exchange.question), body);
}

function answered({ reply, ref }, namesCorpus) {
  const at = { ref, commit: reply.commit, namesCorpus };
  const cards = new Map(); // By citation number. The citations of one passage share its card and its label.
  for (const [index, quotes] of byPassage(reply.citations).entries()) {
    // A quoted answer has the passage's words already.
    const card = { label: index + 1, element: source(quotes, at, index + 1, !reply.generator) };
    for (const { number } of quotes) cards.set(number, card);
  }
  const marker = ({ label, element }) =>
    h("button.marker", { "aria-label": `Source ${label}`, onclick: () => reveal(element) }, label);
  const withMarkers = (part, index) => {
    const cited = index % 2 ? part.match(/\d+/g).map((number) => cards.get(Number(number))) : [null];
    return cited.every(Boolean) ? [...new Set(cited)].map(marker) : part;
  };
  const headings = reply.citations.flatMap(({ title, section }) => [title, `${title} > ${section}`]);
  const inline = (start, end) => {
    const words = reply.answer.slice(start, end);
    const [line, name] = words.match(/^(.+):(?:\n|$)/) ?? [];
    const isSection = line && headings.some((heading) => heading.endsWith(name));
    return [isSection && h("small", name), words.slice(isSection ? line.length : 0).split(MARKERS).map(withMarkers)];
  };
  const text = prose(reply.answer, { inline });
  return [
    h(reply.sure ? "div.answer" : reply.answered ? "div.answer.doubt" : "div.answer.declined", text),
    reply.warnings.map((warning) => h("p.warning", warning)),
    [...new Set(cards.values())].map(({ element }) => element),
    reply.closest.length > 0 && h("details", { open: true },
      h("summary", "The closest passages"),
      byPassage(reply.closest).map((quotes) => source(quotes, at)),
    ),
  ];
}

function reveal(card) {
  card.querySelector("details")?.setAttribute("open", "");
  card.focus();
}

const byPassage = (citations) => [
  ...Map.groupBy(citations, ({ corpus, document, passage_start }) => `${corpus}/${document}/${passage_start}`).values(),
];

function source(quotes, { ref, commit, namesCorpus }, label, isFolded) {
  const { corpus, path, title, page, section, dated, modified, passage, passage_start } = quotes[0];
  const found = { ...quotes[0], ref, commit, quotes };
  const place = [namesCorpus && corpus, path, page && `page ${page}`, section, dated && modified.slice(0, 10)];
  const spans = quotes
    .filter(({ text }) => text !== passage)
    .map(({ text, start }) => spanOf(passage, text, start - passage_start));
  // A passage can begin in the middle of a table.
  const hasHeader = (row) => passage_start === 0 || row.start > 0;
  const text = h("blockquote", prose(passage, { inline: marking(passage, spans), hasHeader }));
  return h("section.source", { tabindex: -1 },
    h("header.bar",
      label && h("span.marker", label),
      h("div.grow",
        h("button.link", { onclick: () => openReader(found) }, title || path),
        h("small", place.filter(Boolean).join(" · ")),
      ),
      h("div.bar", originalButton(found)),
    ),
    isFolded ? h("details", h("summary", "The whole passage"), text) : text,
  );
}

function footer(exchange, thread) {
  const { reply, ref, corpus } = exchange;
  const how = reply.generator ? `Written by ${reply.generator} from` : reply.answered ? "Quoted from" : "Searched";
  const where = [`${how} ${corpus ?? "the documents"} at `, ref !== thread.ref && `${ref}, `, commit(reply.commit)];
  return h("footer.bar", h("span.grow.muted", where), rating(exchange, thread));
}
