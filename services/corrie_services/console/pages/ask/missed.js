// For admins: the questions that were declined or badly rated.

import { request, save } from "../../api.js";
import { h } from "../../dom.js";
import { ago } from "../../format.js";
import { pageHeader, toggle } from "../../parts/controls.js";
import { icon } from "../../parts/icons.js";
import { listing } from "../../parts/paging.js";
import { action, empty } from "../../parts/states.js";
import { amend, here, link } from "../../place.js";

const OUTCOMES = { "": "All", declined: "Declined", unhelpful: "Not helpful" };

export function missedQuestions({ outcome = "" }) {
  const query = () => ({ outcome: here().outcome });
  const list = listing({
    label: "Missed questions",
    head: ["Question", "Outcome", "Asked by", "When"],
    path: "v1/questions",
    query,
    rows: ({ questions }) => questions.map(row),
    none: empty("ask", "No missed questions", "A question shows here when it is declined, or rated as not helpful."),
  });
  const choose = (outcome) => {
    amend({ outcome, after: "" });
    list.show();
  };
  const download = async () => save(await request("GET", "v1/questions.csv", { query: query() }), "questions.csv");
  return [
    pageHeader("Missed questions", "What people asked in vain, on any ref.",
      h("a.button", { href: link({ page: "ask" }) }, "Back to Ask")),
    h("div.bar.tools",
      toggle("Outcome", OUTCOMES, outcome, choose),
      h("span.grow"),
      action("button", {}, [icon("download"), "Export as an evaluation set"], download),
    ),
    h("p.muted.tools",
      "In the export, fill in the right document and answer. A row without either is a question that should be declined."),
    list.element,
  ];
}

const row = ({ question, comment, shown, declined, helpful, subject, time }) =>
  h("tr",
    h("td.name",
      question ?? h("i.muted", "Blanked when a document was erased"),
      comment && h("q", comment),
      shown.length > 0 && h("small", `${declined ? "Closest" : "Drew on"}: ${shown.join(", ")}`),
    ),
    h("td", declined && h("span.badge", "declined"), " ", helpful === false && h("span.badge.failed", "not helpful")),
    h("td", subject),
    h("td.muted", ago(time)),
  );
