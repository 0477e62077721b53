// The REST API, as whoever signed in. The token lasts as long as the browser's tab.

const TOKEN = "corrie.token";

let session = new AbortController();

export const hasToken = () => sessionStorage.getItem(TOKEN) !== null;

export function keepToken(token) {
  endSession();
  sessionStorage.setItem(TOKEN, token);
}

/** A `reason` says why the server ended the session. Without one, the user did. */
export function signOut(reason = "") {
  endSession();
  sessionStorage.removeItem(TOKEN);
  dispatchEvent(new CustomEvent("signedout", { detail: reason }));
}

function endSession() {
  session.abort();
  session = new AbortController();
}

/**
 * The promise, except that it never settles once this session has ended. Every wait goes through
 * here, so no `catch` or loop of one user's can go on to show or send anything as the next.
 */
function inSession(promise) {
  const { signal } = session;
  return promise.finally(() => signal.aborted && new Promise(() => {}));
}

export const pause = (ms) => inSession(new Promise((resolve) => setTimeout(resolve, ms)));

/** A tag for templates: url`v1/refs/${name}/log` escapes the name, and keeps its slashes. */
export function url(parts, ...values) {
  const escape = (value) => value.split("/").map(encodeURIComponent).join("/");
  return String.raw(parts, ...values.map(escape));
}

/** `signal` cancels it, with an `AbortError`. The server may have had the request by then. */
export async function request(method, path, { query = {}, json, body, accept, signal } = {}) {
  const pairs = Object.entries(query).flatMap(([name, values]) =>
    [values ?? []].flat().map((value) => [name, value]),
  );
  const headers = {
    ...(hasToken() && { Authorization: `Bearer ${sessionStorage.getItem(TOKEN)}` }),
    ...(json && { "Content-Type": "application/json" }),
    ...(accept && { Accept: accept }),
  };
  const address = pairs.length ? `${path}?${new URLSearchParams(pairs)}` : path;
  const signals = AbortSignal.any([session.signal, signal].filter(Boolean));
  const sent = fetch(address, { method, headers, body: json ? JSON.stringify(json) : body, signal: signals });
  const reply = await inSession(sent).catch(() => {
    signal?.throwIfAborted();
    throw new Error("The server cannot be reached. Check that it is running.");
  });
  if (reply.ok) return reply;
  const problem = await inSession(reply.json()).catch(() => ({}));
  const error = new Error(problem.detail ?? `The server answered with status ${reply.status}.`);
  if (reply.status === 401 && hasToken()) signOut(error.message);
  throw Object.assign(error, { problem });
}

/** A request's reply, as JSON. A read whose reply arrives empty or in part is sent once more. */
export async function call(method, path, options = {}, again = method === "GET") {
  const reply = await request(method, path, options);
  return inSession(reply.json()).catch(() => {
    options.signal?.throwIfAborted();
    if (again) return call(method, path, options, false);
    throw new Error("The server’s reply broke off. It may have done what was asked.");
  });
}

export const get = (path, query) => call("GET", path, { query });
export const post = (path, json) => call("POST", path, { json });

/** The server-sent events of a reply, as `[name, data]`. */
export async function* events(reply) {
  const reader = reply.body.pipeThrough(new TextDecoderStream()).getReader();
  const next = () => inSession(reader.read());
  let unfinished = "";
  for (let read = await next(); !read.done; read = await next()) {
    const blocks = (unfinished + read.value).split("\n\n");
    unfinished = blocks.pop();
    for (const block of blocks) {
      const event = block.match(/^event: (\w+)\ndata: (.*)$/s);
      if (event) yield [event[1], JSON.parse(event[2])];
    }
  }
}

/** The page may call only its own origin, so it cannot follow a redirect to the store. */
export async function saveFile(name, path, ref) {
  const reply = await request("GET", url`v1/files/${name}/content/${path}`, { query: { ref, redirect: false } });
  await save(reply, path.split("/").pop());
}

/** Saves a reply's body as opaque bytes. Opened as a page, an uploaded file could read the token. */
export async function save(reply, name) {
  const blob = new Blob([await inSession(reply.blob())], { type: "application/octet-stream" });
  const href = URL.createObjectURL(blob);
  Object.assign(document.createElement("a"), { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}
