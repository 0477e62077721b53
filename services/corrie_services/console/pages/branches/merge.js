// Merging: a preview, a way out of each conflict, the target's checks, and only then the button.

import { call, get, pause, url } from "../../api.js";
import { fill, h } from "../../dom.js";
import { commit, count } from "../../format.js";
import { field, openForm } from "../../parts/dialogs.js";
import { failure, load, toast } from "../../parts/states.js";
import { go, goLater } from "../../place.js";
import { checkList } from "./checks.js";
import { conflictFields, idOf, inBrief, optionsOf } from "./conflicts.js";

const WATCH_MS = 600_000;
const POLL_MS = 2000;

const send = (route, { source, ...commits }, options, signal) =>
  call("POST", url`v1/refs/${source}/${route}`, { json: { ...commits, ...options }, signal });

const explain = (error) => failure(error, error.problem?.status === 409 && (() => go()), "Review again");

/** It merges the two commits of the `review`. If either branch has moved, it offers to review again. */
export function mergeCard(review, sides, target, { mayWrite, signal }) {
  const reviewed = { source: sides.source, into: sides.target, expect: review.commit, expect_target: review.target };
  const commits = { base: review.base, source: review.commit, target: review.target };
  const body = h("div.stack", { tabindex: -1 });
  const unrun = (when) => target.checks.length > 0 &&
    [h("p.muted", `The checks of ${target.name} run ${when}.`), checkList(target.checks.map((query) => ({ query })))];

  function preview(container, options, render) {
    function refused(error) {
      if (error.problem?.status === 403) return h("p.warning", error.message);
      if (error.problem?.status === 409) return explain(error);
      throw error;
    }
    return load(container, () => send("preview", reviewed, options, signal).then(render, refused), "Trying the merge…");
  }

  // By `KIND:NAME`: the user's ways out, and the columns that they say identify a table's rows.
  const [chosen, keys] = [new Map(), new Map()];
  const key = () => [...keys].flatMap(([entry, columns]) => columns.map((column) => `${entry}=${column}`));

  function start() {
    const options = { key: key() };
    return preview(body, options, (found) => (found.conflicts.length ? settle(found) : verdict(found, options)));
  }

  function settle({ conflicts }) {
    const result = h("div.stack", h("p.muted", "Choose for each conflict, to see the result."), unrun("on that result"));
    function tryChoices() {
      const ways = conflicts.map((conflict) => chosen.get(idOf(conflict)));
      if (!ways.every(Boolean)) return;
      const options = { ...optionsOf(conflicts, ways), key: key() };
      const lines = conflicts.map((conflict, place) => inBrief(conflict, ways[place], sides));
      preview(result, options, (found) => verdict(found, options, lines));
    }
    function fields(conflict) {
      const id = idOf(conflict);
      function choose(way) {
        chosen.set(id, way);
        tryChoices();
      }
      async function matchBy(columns) {
        keys.set(id, columns);
        chosen.delete(id);
        await start();
        (body.querySelector(`[name="${id}"]`) ?? body).focus();
      }
      const mayRematch = conflict.clashes?.key_is_guessed || keys.has(id);
      return conflictFields(conflict, { sides, commits, chosen: chosen.get(id), choose, matchBy: mayRematch && matchBy });
    }
    tryChoices();
    return [h("p", h("strong", `${count(conflicts.length, "conflict")}.`)), conflicts.map(fields), result];
  }

  function verdict({ entries, conflicts, checks }, options, choices = []) {
    if (conflicts.length) {
      return conflicts.map(({ name, cause }) => h("p.warning", `That does not work for ${name}: ${cause}.`));
    }
    const effect = entries.length
      ? `One commit ${inWords(entries, review)}.`
      : `This changes nothing in ${target.name}, and only marks ${sides.source} as merged.`;
    const onclick = () => confirm(reviewed, options, [h("p", effect), choices]);
    return [
      h("p", !choices.length && h("strong", "No conflicts. "), effect),
      checkList(checks),
      checks.some(({ fault }) => fault)
        ? h("p.warning", `${target.name} is protected, and takes no merge until all its checks pass on the result.`)
        : h("div", h("button.primary", { onclick }, `Merge into ${target.name}`)),
    ];
  }

  if (mayWrite) start();
  else fill(body, h("p", "A writer or an admin can merge this."), unrun("for them"));
  return h("section.card", { "aria-label": "Merge" }, h("header", h("h2", "Merge")), body);
}

/** "adds table a, table b; removes view c" */
function inWords(entries, review) {
  const changeOf = (entry) => review.entries.find((each) => idOf(each) === idOf(entry))?.change;
  const byVerb = Map.groupBy(entries, (entry) => ({ added: "adds", removed: "removes" })[changeOf(entry)] ?? "changes");
  return [...byVerb].map(([verb, some]) => `${verb} ${some.map(({ kind, name }) => `${kind} ${name}`).join(", ")}`).join("; ");
}

function confirm(reviewed, options, effects) {
  const { source, into } = reviewed;
  const title = `Merge ${source} into ${into}`;
  const refresh = goLater();
  async function submit(form, signal) {
    try {
      const merged = await send("merge", reviewed, { ...options, message: form.get("message") }, signal);
      toast(`Merged ${source} into ${into}, now at ${merged.commit.slice(0, 12)}.`);
      go({ page: "branches", ref: into });
    } catch (error) {
      if (error.name !== "AbortError") throw error;
      if (await reportCancelled(reviewed)) refresh();
    }
  }
  openForm({ title, verb: "Merge", submit, explain },
    h("p.muted", `${source} at `, commit(reviewed.expect), `, into ${into} at `, commit(reviewed.expect_target), "."),
    effects,
    field("Message", h("input", { name: "message", placeholder: title, autocomplete: "off" })),
  );
}

/** The server finishes a merge that it has begun, so the target's history tells whether it landed. */
async function reportCancelled({ source, into, expect, expect_target }) {
  for (let waited = 0; waited < WATCH_MS; waited += POLL_MS) {
    const { commits } = await get(url`v1/refs/${into}/log`).catch(({ message }) => {
      throw new Error(`The merge may have landed: check the history of ${into}. ${message}`);
    });
    const landed = commits.find(({ parents }) => parents[0] === expect_target && parents[1] === expect);
    if (landed) {
      toast(`Too late to cancel: the server merged ${source} into ${into}, as ${landed.id.slice(0, 12)}.`, "warning");
      return true;
    }
    // It can land only on the commit that it expects.
    if (commits[0].id !== expect_target) {
      toast(`Cancelled. ${source} was not merged into ${into}.`);
      return false;
    }
    const soFar = `Cancelled, and ${into} is unchanged so far. If the server had begun the merge, it will still land.`;
    if (!waited) toast(soFar, "warning");
    await pause(POLL_MS);
  }
  return false;
}
