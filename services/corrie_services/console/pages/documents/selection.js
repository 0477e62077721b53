// What an action applies to: its `request` to the server, and what to tell the user of it.

import { count } from "../../format.js";

export const isFolder = ({ path }) => path.endsWith("/");

/** Rows of a listing. A folder's row stands for all that is in it. */
export function ofEntries(entries) {
  const parts = entries.map((entry) => (isFolder(entry) ? entry : asFolder(entry)));
  const waiting = parts.filter(({ pending }) => pending);
  const sum = (name) => parts.reduce((total, part) => total + part[name], 0);
  const [allow, allow_some] = readers(parts.map((part) => [part.allow, part.allow_some]));
  const [pending_allow, pending_allow_some] = readers(waiting.map((part) => [part.pending_allow, part.pending_allow_some]));
  const paths = (chosen) => chosen.map(({ path }) => path);
  const request = (chosen) => ({
    folders: paths(chosen.filter(isFolder)),
    paths: paths(chosen.filter((entry) => !isFolder(entry))),
  });
  return {
    documents: sum("documents"),
    pending: sum("pending"),
    allow, allow_some, pending_allow, pending_allow_some,
    only: entries.length === 1 && !isFolder(entries[0]) ? entries[0] : null,
    where: entries.length === 1 && isFolder(entries[0]) ? entries[0].path : "",
    request: request(parts),
    pendingRequest: { ...request(waiting), pending: true },
  };
}

const asFolder = ({ path, status, allow }) =>
  ({ path, documents: 1, pending: Number(status === "pending"), allow, allow_some: [], pending_allow: allow, pending_allow_some: [] });

/** The readers of all and of only some, from those two lists of each part. */
function readers(parts) {
  const named = [...new Set(parts.flat(2))];
  const ofAll = named.filter((reader) => parts.every(([allow]) => allow.includes(reader)));
  return [ofAll, named.filter((reader) => !ofAll.includes(reader))];
}

/** All pages of a listing. */
export function ofEverything({ path, ...total }, scope) {
  const request = { folders: [path], ...scope };
  return { ...total, where: path, request, pendingRequest: { ...request, pending: true } };
}

/** "leave.md", or "200 documents in policies/". */
export const nameOf = ({ only, where, documents }, number = documents) =>
  only?.path ?? `${count(number, "document")}${where && ` in ${where}`}`;
