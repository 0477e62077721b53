// A protected branch's checks, and their results.

import { h } from "../../dom.js";
import { plainTable } from "./items.js";

/** A check without `fault`, not even a null one, has not run. */
export function checkList(checks) {
  const check = ({ query, fault, rows = [] }) =>
    h("li",
      h("div.bar",
        fault !== undefined && (fault ? h("span.badge.failed", "failed") : h("span.badge.done", "passed")),
        h("code.grow", query),
      ),
      fault && h("p.bad", `It ${fault.replace(" 1 row(s)", " 1 row").replace("row(s)", "rows").replace(/\.?$/, ".")}`),
      rows.length > 0 && plainTable(`Rows found by ${query}`, rows),
    );
  return checks.length > 0 && h("ul.checks", { "aria-label": "Checks" }, checks.map(check));
}
