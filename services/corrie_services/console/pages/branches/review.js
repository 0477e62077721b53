// All that one ref would bring to a branch, and what earlier merges left out.

import { get, url } from "../../api.js";
import { fill, h } from "../../dom.js";
import { commit, count } from "../../format.js";
import { load } from "../../parts/states.js";
import { go, link } from "../../place.js";
import { entryChanges, entryTitle } from "./changes.js";
import { commitLink } from "./history.js";
import { clashTable, nounOf } from "./items.js";
import { mergeCard } from "./merge.js";

const OPEN_AT_FIRST = 5;
const MOST_AHEAD = 1000;

/** `pending` promises the review of `source` against `target`. The page's ref is one of the two. */
export function reviewCards(pending, source, target, context) {
  const [body, merging] = [h("div.stack"), h("div.merging")];
  const sides = { source: source.name, target: target.name };
  const takingIn = target.name === context.ref;
  load(body, async () => {
    const review = await pending;
    const { entries, behind } = review;
    if (entries.length) fill(merging, mergeCard(review, sides, target, context));
    const mayTakeIn = !takingIn && behind > 0 && source.kind === "branch";
    return [
      h("p", summary(review, sides, context)),
      mayTakeIn && h("p.muted", `${target.name} has ${count(behind, "commit")} that ${source.name} lacks. `,
        h("a", { href: link({ page: "branches", from: target.name }) }, `See what is new on ${target.name}`),
      ),
      entryList(review),
      leftOut(review, sides),
      review.merged_in && !context.mayWrite &&
        h("small", "A merge may also have dropped single rows or items that clashed. Writers and admins see which."),
    ];
  });
  const title = takingIn ? `New on ${source.name}` : `Changes on ${source.name}`;
  const back = h("a", { href: link({ page: "branches" }) }, `Back to the changes on ${target.name}`);
  return [
    h("section.card", { "aria-label": "Changes" },
      h("header.bar", h("h2.grow", title), takingIn ? back : targetChooser(target, context)),
      body,
    ),
    merging,
  ];
}

/** What one commit changed. For a merge, that is all that it brought. */
export function commitCard(ref) {
  const body = h("div.stack");
  load(body, async () => {
    const [{ id, parents }] = (await get(url`v1/refs/${ref}/log`, { limit: 1 })).commits;
    const review = parents.length > 0 && (await get(url`v1/refs/${id}/review`, { against: parents[0] }));
    return review.entries?.length ? entryList(review) : h("p.muted", "It changed nothing that you may read.");
  });
  return h("section.card", { "aria-label": "Changes" }, h("header", h("h2", "Changes in this commit")), body);
}

function targetChooser(target, { ref, refs }) {
  const onchange = ({ target: { value } }) => go({ page: "branches", into: value === "main" ? "" : value });
  const others = refs.filter(({ name, kind }) => kind === "branch" && name !== ref);
  const chooser = h("select", { id: "into", onchange },
    others.map(({ name }) => h("option", { selected: name === target.name }, name)),
  );
  return h("label.inline", "Compare with", chooser);
}

function summary({ ahead, entries, merged_in, commit: head }, { source, target }, { isAdmin }) {
  const commits = `${count(ahead.length, "commit")}${ahead.length < MOST_AHEAD ? "" : " or more"}`;
  if (entries.length) return [`A merge brings ${commits} to ${target}, up to `, commit(head), "."];
  const nothing = h("strong", "Nothing to merge. ");
  if (ahead.length) {
    const unless = isAdmin ? "" : " that you may read";
    return [nothing, `${source} has ${commits}, which would change nothing in ${target}${unless}.`];
  }
  if (!merged_in) return [nothing, `${source} has no commits of its own.`];
  return [nothing, `${source} was merged into ${target} by `, commitLink(merged_in), ", and has no commits since."];
}

const entryList = ({ entries, commit: ref, target: against, base }) =>
  entries.map((entry, place) => entryChanges(entry, { ref, against, base }, { open: place < OPEN_AT_FIRST }));

function leftOut({ left_out }, sides) {
  const { source, target } = sides;
  function entry(each, place) {
    const { kind, name, clashes } = each;
    const open = place < OPEN_AT_FIRST;
    if (!clashes) return entryChanges(each, { ref: each.source, against: each.target, base: each.base }, { open });
    return h("details.change", { open },
      h("summary", entryTitle(each), h("span.tally", count(clashes.total, `clashing ${nounOf(kind)}`))),
      h("div", clashTable(`Left out of ${name} by ${each.commit.slice(0, 7)}`, kind, clashes, sides)),
    );
  }
  return left_out.length > 0 && h("section.stack", { "aria-label": "Left out" },
    h("h3", `Left out of ${target}`),
    h("p.warning",
      `A merge kept ${target}’s version over these changes on ${source}. Merging again does not bring them.`,
    ),
    left_out.map(entry),
  );
}
