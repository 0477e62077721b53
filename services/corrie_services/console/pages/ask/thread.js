// The tab's threads. The address names one, and a draft keeps them, since the server stores no answer.

import { events, request } from "../../api.js";
import { amend, draft, go } from "../../place.js";

const EXCHANGES_KEPT = 100;
const EXCHANGES_OF_CONTEXT = 3;

// An answer goes on arriving while another page shows, but not past the end of a session.
let underWay = new WeakMap();
addEventListener("signedout", () => (underWay = new WeakMap()));

const newId = () => Math.random().toString(36).slice(2, 10);

export const newThread = () => go({ thread: newId() });

/** The thread that the address names, or else the one that was open last. */
export function openThread({ thread: named, ref, corpus }) {
  const [last, kept] = [draft("ask.thread"), draft("ask.exchanges")];
  const id = named ?? last.get() ?? newId();
  last.set(id);
  amend({ thread: id }, { replace: true });
  const all = () => kept.get() ?? [];
  const exchanges = () => all().filter((exchange) => exchange.thread === id);

  /** Changes an exchange, and stores it. */
  function update(exchange, changes) {
    Object.assign(exchange, changes);
    kept.set(all());
  }

  function send(exchange) {
    const earlier = exchanges().slice(0, exchanges().indexOf(exchange));
    const progress = { text: "", onText: () => {} };
    progress.done = streamed(exchange, earlier, progress)
      .then((reply) => update(exchange, { reply }))
      .finally(() => underWay.delete(exchange));
    underWay.set(exchange, progress);
    return progress;
  }

  function add(question) {
    const exchange = { thread: id, question, ref, corpus };
    kept.set([...all(), exchange].slice(-EXCHANGES_KEPT));
    send(exchange);
    return exchange;
  }

  return { ref, exchanges, add, send, update, progress: (exchange) => underWay.get(exchange) };
}

async function streamed({ question, ref, corpus }, earlier, progress) {
  const history = earlier
    .filter((exchange) => exchange.reply)
    .slice(-EXCHANGES_OF_CONTEXT)
    .flatMap(({ question, reply }) => [{ role: "user", content: question }, { role: "assistant", content: reply.answer }]);
  const json = { question, ref, history, corpora: corpus ? [corpus] : null, stream: true };
  for await (const [name, data] of events(await request("POST", "v1/ask", { json }))) {
    if (name === "answer") return data;
    if (name === "error") throw new Error(data.detail);
    progress.onText((progress.text += data.text));
  }
  throw new Error("The answer broke off.");
}
