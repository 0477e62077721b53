// Whether an answer helped and, if it did not, why.

import { post, url } from "../../api.js";
import { fill, h } from "../../dom.js";
import { action, toast } from "../../parts/states.js";

const LONGEST_COMMENT = 4000;

export function rating(exchange, thread) {
  const remarks = h("div.remarks");
  const choice = (helpful, label) =>
    action("button.small", {}, label, async () => {
      if (exchange.rating?.helpful !== helpful) await rate({ helpful });
      remarks.querySelector("input")?.focus();
    });
  const [yes, no] = [choice(true, "Helpful"), choice(false, "Not helpful")];

  async function rate(given) {
    thread.update(exchange, { rating: await post(url`v1/answers/${exchange.reply.id}/feedback`, given) });
    draw();
  }

  function draw() {
    const { helpful, comment } = exchange.rating ?? {};
    yes.setAttribute("aria-pressed", helpful === true);
    no.setAttribute("aria-pressed", helpful === false);
    fill(remarks, helpful === false && (comment ? h("p.muted", `You wrote: ${comment}`) : commentForm()));
  }

  function commentForm() {
    const input = h("input.grow", {
      "aria-label": "What was wrong?",
      placeholder: "What was wrong? Admins will read this.",
      value: exchange.unsent,
      maxlength: LONGEST_COMMENT,
      required: true,
      oninput: () => thread.update(exchange, { unsent: input.value }),
    });
    const sent = () => {
      thread.update(exchange, { unsent: undefined });
      toast("Thank you.");
      no.focus();
    };
    const onsubmit = (event) => {
      event.preventDefault();
      rate({ helpful: false, comment: input.value }).then(sent, (error) => toast(error.message, "failed"));
    };
    return h("form.bar", { onsubmit }, input, h("button", "Send"));
  }

  draw();
  return [h("div.bar", { role: "group", "aria-label": "Rate this answer" }, yes, no), remarks];
}
