import { json, persist, Refusal } from "./api.js";
import { box, el, failure, field, fill } from "./dom.js";

/** @param {{token: string} | {ticket: string}} shown */
async function signIn(shown) {
  localStorage.sessionKey = (await json("console/session", { method: "POST", body: JSON.stringify(shown) })).key;
}

export async function signOut() {
  await json("console/session", { method: "DELETE" });
  delete localStorage.sessionKey;
}

/**
 * Resolves once the user has signed in, with the ticket in the address or through the form.
 * @type {(main: HTMLElement, signal: AbortSignal) => Promise<void>}
 */
export async function signInPage(main, signal) {
  const problem = box("stack");
  /** @type {(cause: unknown, ifUnknown: string) => void} */
  const explain = (cause, ifUnknown) => {
    const isUnknown = cause instanceof Refusal && cause.message.includes("valid token");
    fill(problem, failure(isUnknown ? ifUnknown : cause));
  };
  const [, ticket] = location.hash.split("#ticket=");
  if (ticket) {
    history.replaceState(null, "", location.pathname);
    delete localStorage.sessionKey;
    await signIn({ ticket }).catch((cause) => explain(cause, "That sign-in failed, or its link was used already. Try again."));
    if (localStorage.sessionKey) return;
  }
  const { hasProvider } = await persist(signal, () => json("console/session"));
  const token = el("input", { type: "password", name: "token", required: true, autocomplete: "current-password" });
  const form = el("form", { className: "card narrow stack" },
    el("h1", {}, "Sign in to agentshim"), problem,
    hasProvider && el("a", { className: "button primary", href: "console/sign-in" }, "Use your team's account"),
    field("Token", token), el("button", { className: hasProvider ? "" : "primary" }, "Sign in"),
    el("small", {}, "On the machine that runs it, ", el("code", {}, "agentshim console"), " signs you in."));
  fill(main, form);
  token.focus();
  return new Promise((resolve) => {
    form.onsubmit = (event) => {
      event.preventDefault();
      signIn({ token: token.value }).then(resolve, (cause) => explain(cause, "That token is not known here."));
    };
  });
}
