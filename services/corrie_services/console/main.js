// The frame around every page: who is signed in, which ref they read, and where they can go.

import { get, hasToken, signOut } from "./api.js";
import { fill, h } from "./dom.js";
import { finishProviderSignIn, signInPage } from "./pages/sign-in.js";
import { pageHeader } from "./parts/controls.js";
import { icon } from "./parts/icons.js";
import { openReader } from "./parts/reader.js";
import { locate, refPicker } from "./parts/refs.js";
import { empty, failure, load } from "./parts/states.js";
import { amend, arrive, depart, here, leftDialog, link } from "./place.js";

// The page NAME is the async function `NAMEPage(context)` of pages/NAME.js, with the icon NAME.
// Its stylesheet, which applies only while it shows, is styles/NAME.css.
// With `adminOnly: true`, nobody else gets the page. With `forWriters: true`, readers have no link to it.
// `context` holds the address's parameters, `caller`, `refs`, `isAdmin`, `mayWrite`, `mayCommit`
// (to this ref), and a `signal` that aborts when the page is left or redrawn.
const PAGES = [
  { name: "ask", title: "Ask" },
  { name: "documents", title: "Documents" },
  { name: "data", title: "Data" },
  { name: "sql", title: "SQL" },
  { name: "branches", title: "Branches" },
  { name: "jobs", title: "Jobs", forWriters: true },
  { name: "access", title: "Access", adminOnly: true },
];
const app = document.getElementById("app");
let visit = new AbortController();

async function show(reason) {
  visit.abort();
  const { signal } = (visit = new AbortController());
  for (const dialog of document.querySelectorAll("dialog")) dialog.close();
  if (!hasToken()) {
    document.title = "Sign in · Corrie";
    fill(document.getElementById("toasts"));
    fill(app, signInPage(reason)).querySelector("input").focus();
    return;
  }
  let caller, refs, at;
  try {
    [caller, { refs }] = await Promise.all([get("v1/whoami"), get("v1/refs")]);
    at = await locate(here().ref, refs);
  } catch (error) {
    if (!signal.aborted) fill(app, h("main.alone", failure(error, () => show())));
    return;
  }
  if (signal.aborted) return;
  arrive(caller.subject);
  if (at.lost) amend({ ref: "main" }, { replace: true });
  const place = here();
  const page = PAGES.find(({ name }) => name === place.page) ?? PAGES[0];
  const mayWrite = caller.role !== "reader";
  const branch = refs.find((ref) => ref.name === place.ref && ref.kind === "branch");
  const mayCommit = mayWrite && Boolean(branch) && !branch.protected;
  const context = { ...place, caller, refs, signal, mayWrite, mayCommit, isAdmin: caller.role === "admin" };
  const main = h("main", { tabindex: -1 });
  // An arrow key changes a chooser, which redraws the page, and the next key must reach it too.
  const focused = document.activeElement.matches("select") && document.activeElement.id;
  const chooser = () => (focused ? document.getElementById(focused) : null);
  document.title = `${page.title} · Corrie`;
  fill(app, h("div.frame", sidebar(context, page), main));
  (chooser() ?? main).focus();
  await load(main, async () => [at.note, await render(page, context)]);
  if (document.activeElement === main) (chooser() ?? main.querySelector("[data-first]"))?.focus();
  const [, corpus, path] = place.reading?.match(/^([^/]+)\/(.+)$/s) ?? [];
  if (path && !signal.aborted) openReader({ corpus, ref: place.ref, path });
}

async function render({ name, title, adminOnly }, context) {
  if (adminOnly && !context.isAdmin) {
    return [pageHeader(title), empty(name, "This page is for admins", "Ask one for what you need.")];
  }
  const [module] = await Promise.all([import(`./pages/${name}.js`), useStyles(name)]).catch((cause) => {
    // A browser remembers that an import failed, so only a reload helps.
    throw new Error("This page could not be fetched. Check the connection, and reload.", { cause });
  });
  return context.signal.aborted ? null : module[`${name}Page`](context);
}

const sheets = new Map();

function useStyles(page) {
  for (const [name, { element }] of sheets) element.media = name === page ? "all" : "not all";
  if (!sheets.has(page)) {
    const element = document.head.appendChild(h("link", { rel: "stylesheet", href: `console/styles/${page}.css` }));
    sheets.set(page, { element, loaded: new Promise((onload, onerror) => Object.assign(element, { onload, onerror })) });
  }
  return sheets.get(page).loaded;
}

function sidebar({ caller, isAdmin, mayWrite, ref, refs }, current) {
  const offered = PAGES.filter(({ adminOnly, forWriters }) => (isAdmin || !adminOnly) && (mayWrite || !forWriters));
  const links = offered.map(({ name, title }) =>
    h("a", { href: link({ page: name }), "aria-current": name === current.name && "page" }, icon(name), title),
  );
  return h("header.sidebar",
    h("div.brand", h("img", { src: "console/logo.svg", alt: "" }), "Corrie"),
    refPicker(ref, refs),
    h("nav", { "aria-label": "Pages" }, links),
    h("div.caller",
      h("div", h("strong", caller.subject), h("small", [caller.role, ...caller.groups].join(" · "))),
      h("button", { onclick: () => signOut(), "aria-label": "Sign out", title: "Sign out" }, icon("leave")),
    ),
  );
}

addEventListener("hashchange", () => leftDialog() || show());
addEventListener("signedout", ({ detail: reason }) => {
  depart({ deliberate: !reason });
  show(reason);
});
finishProviderSignIn().then(() => show(), (error) => show(error.message));
