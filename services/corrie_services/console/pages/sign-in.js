// Signing in, with a token or through the company's identity provider (code flow with PKCE).

import { get, keepToken, post } from "../api.js";
import { fill, h } from "../dom.js";
import { field } from "../parts/dialogs.js";
import { action, failure } from "../parts/states.js";
import { go } from "../place.js";

const ATTEMPT = "corrie.attempt";
const redirect_uri = location.origin + location.pathname;

export function signInPage(reason) {
  const token = h("input", { type: "password", required: true, autocomplete: "off", pattern: "\\s*[!-~]+\\s*" });
  const company = h("div.company");
  const onsubmit = (event) => {
    event.preventDefault();
    keepToken(token.value.trim());
    go();
  };
  const offer = (provider) => action("button.primary", {}, "Continue with your company account", () => leaveFor(provider));
  get("console/provider").then(
    (provider) => fill(company, provider && offer(provider)),
    (error) => fill(company, failure(error)),
  );
  return h("main.alone",
    h("form.card.sign-in", { onsubmit },
      h("img", { src: "console/logo.svg", alt: "" }),
      h("h1", "Sign in to Corrie"),
      h("p.muted", "Your tables, documents and training data."),
      reason && failure(new Error(reason)),
      company,
      field("Token", token, "An admin can give you one."),
      h("button.primary", "Sign in"),
    ),
  );
}

async function leaveFor({ url, client_id, scope }) {
  const [state, nonce, verifier] = [secret(), secret(), secret()];
  const digest = await crypto.subtle.digest("SHA-256", new TextEncoder().encode(verifier));
  const challenge = { code_challenge: base64url(new Uint8Array(digest)), code_challenge_method: "S256" };
  const address = new URL(url);
  const query = { response_type: "code", client_id, scope, redirect_uri, state, nonce, ...challenge };
  for (const [name, value] of Object.entries(query)) address.searchParams.set(name, value);
  sessionStorage.setItem(ATTEMPT, JSON.stringify({ state, nonce, verifier, place: location.hash }));
  location.assign(address);
}

/** If the provider has just sent the browser back, turns its code into a token. */
export async function finishProviderSignIn() {
  const reply = new URLSearchParams(location.search);
  if (!reply.has("state")) return;
  const attempt = JSON.parse(sessionStorage.getItem(ATTEMPT));
  sessionStorage.removeItem(ATTEMPT);
  history.replaceState(null, "", location.pathname + (attempt?.place ?? ""));
  if (attempt?.state !== reply.get("state")) throw new Error("That sign-in did not start here. Try again.");
  if (!reply.has("code")) {
    throw new Error(`The identity provider refused: ${reply.get("error_description") ?? reply.get("error")}`);
  }
  const grant = { code: reply.get("code"), code_verifier: attempt.verifier, nonce: attempt.nonce, redirect_uri };
  keepToken((await post("console/provider", grant)).token);
}

const secret = () => base64url(crypto.getRandomValues(new Uint8Array(32)));
const base64url = (bytes) =>
  btoa(String.fromCharCode(...bytes)).replaceAll("+", "-").replaceAll("/", "_").replaceAll("=", "");
