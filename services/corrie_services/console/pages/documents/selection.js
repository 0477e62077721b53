// What an action applies to: its `request` to the server, and what to tell the user of it.

import { count } from "../../format.js";

export const isFolder = ({ path }) => path.endsWith("/");

/** Rows of a listing. A folder's row stands for all that is in it. */
export function ofEntries(entries) {
  const parts = entries.map((entry) =>
    isFolder(entry) ? entry : { ...entry, documents: 1, pending: Number(entry.status === "pending"), allow_some: [] },
  );
  const sum = (name) => parts.reduce((total, part) => total + part[name], 0);
  const named = [...new Set(parts.flatMap(({ allow, allow_some }) => [...allow, ...allow_some]))];
  const allow = named.filter((reader) => parts.every((part) => part.allow.includes(reader)));
  const paths = (chosen) => chosen.map(({ path }) => path);
  const request = (chosen) => ({
    folders: paths(chosen.filter(isFolder)),
    paths: paths(chosen.filter((entry) => !isFolder(entry))),
  });
  return {
    documents: sum("documents"),
    pending: sum("pending"),
    allow,
    allow_some: named.filter((reader) => !allow.includes(reader)),
    only: entries.length === 1 && !isFolder(entries[0]) ? entries[0] : null,
    where: entries.length === 1 && isFolder(entries[0]) ? entries[0].path : "",
    request: request(parts),
    pendingRequest: { ...request(parts.filter(({ pending }) => pending)), pending: true },
  };
}

/** All pages of a listing. */
export function ofEverything({ path, ...total }, scope) {
  const request = { folders: [path], ...scope };
  return { ...total, where: path, request, pendingRequest: { ...request, pending: true } };
}

/** "leave.md", or "200 documents in policies/". */
export const nameOf = ({ only, where, documents }, number = documents) =>
  only?.path ?? `${count(number, "document")}${where && ` in ${where}`}`;
