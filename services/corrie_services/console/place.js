// Where the user is. It lives in the URL's fragment, so that links, reload and Back work.
//
// An address is `#/PAGE?ref=REF&…`. The ref follows the user from page to page. Every other
// parameter is the page's own, and reaches it in its context (see main.js), as a string.
//
//   h("a", { href: link({ page: "sql", q }) })   another page: only the ref, and what is named
//   go({ corpus })                               this page, drawn afresh
//   amend({ folder })                            no redraw; Back returns, and redraws
//   amend({ filter }, { replace: true })         no redraw, and no step for Back: for typing
//
// An empty value drops a parameter. What is not for a link, such as unsent text, is a `draft`.

const DRAFTS = "corrie.drafts";
// An open dialog is in the address, but in no link that is made meanwhile.
const NO_DIALOG = { reading: "", sample: "" };

export function here() {
  const [, page, query] = location.hash.match(/^#?\/?([^?]*)(.*)$/s);
  return { ref: "main", ...Object.fromEntries(new URLSearchParams(query)), page: page || "ask" };
}

/** The address with these changes. Naming a `page`, even this one, starts from the ref alone. */
export function link(changes) {
  const { page, ...rest } = { ...(changes.page ? { ref: here().ref } : here()), ...NO_DIALOG, ...changes };
  const query = new URLSearchParams(Object.entries(rest).filter(([, value]) => value));
  if (query.get("ref") === "main") query.delete("ref");
  return `#/${page}${query.size ? `?${query}` : ""}`;
}

/**
 * Records what the page now shows, without a redraw. The page's context, and links made earlier,
 * still hold the old values: read `here()` for the present ones.
 */
export function amend(changes, { replace = false } = {}) {
  if (link(changes) !== link({})) history[replace ? "replaceState" : "pushState"](null, "", link(changes));
}

/** Goes there, and reads everything afresh even if that is where the user already is. */
export function go(changes = {}, options) {
  amend(changes, options);
  dispatchEvent(new HashChangeEvent("hashchange"));
}

let shown;

/** The address has `name=value` while the dialog is open, so Back closes it. All that were closed share one step. */
export function whileOpen(dialog, name, value) {
  shown = { dialog, name, over: link({}) };
  if (here()[name] !== value) history[history.state === "closed" ? "replaceState" : "pushState"](null, "", link({ [name]: value }));
  dialog.addEventListener("close", () => {
    if (shown.dialog === dialog && here()[name] === value) history.replaceState("closed", "", link({}));
  });
}

/** Closes that dialog if the address has merely left it, and says so. The page below then stays as it is. */
export function leftDialog() {
  const isLeft = shown?.dialog.open && !here()[shown.name] && link({}) === shown.over;
  if (isLeft) shown.dialog.close();
  return isLeft;
}

/** A `go` for work that ends late. It does nothing once the user has moved on to something else. */
export function goLater() {
  const [page, hash] = [document.querySelector("main"), location.hash];
  return (changes) => {
    if (page.isConnected && location.hash === hash && !document.querySelector("dialog[open]")) go(changes);
  };
}

let drafts = JSON.parse(sessionStorage.getItem(DRAFTS)) ?? { values: {} };

/**
 * A JSON value that outlasts redraws, reloads and signing in again, in this tab and for this person.
 *
 *   const question = draft("ask.question");   // in the page's function, not at the top of its module
 *   input.value = question.get() ?? "";
 *   input.oninput = () => question.set(input.value);   // `undefined` forgets it
 */
export function draft(name) {
  const { values } = drafts;
  return {
    get: () => values[name],
    set(value) {
      values[name] = value;
      if (values === drafts.values && !drafts.leftAt) storeDrafts();
    },
  };
}

/** Someone is signed in. They inherit neither the drafts of another person nor that one's address. */
export function arrive(owner) {
  if (owner !== drafts.owner) {
    if (drafts.leftAt === link({})) amend({ page: here().page }, { replace: true });
    drafts = { owner, values: {} };
  }
  delete drafts.leftAt;
  storeDrafts();
}

/** The session is over. After a deliberate sign-out, nothing of it stays in the address or in storage. */
export function depart({ deliberate }) {
  if (deliberate) history.replaceState(null, "", location.pathname);
  if (drafts.owner && !drafts.leftAt) {
    drafts.leftAt = link({});
    storeDrafts();
  }
  if (deliberate) sessionStorage.clear();
}

function storeDrafts() {
  try {
    sessionStorage.setItem(DRAFTS, JSON.stringify(drafts));
  } catch {
    // Storage is full. The drafts still outlast a redraw, and a reload must not bring back older ones.
    sessionStorage.removeItem(DRAFTS);
  }
}
