/** @import { Overview } from "./types.js" */
import { json, read, Refusal, request } from "./api.js";
import { forgetAttachments } from "./attachments.js";
import { confirmDeletion, field } from "./controls.js";
import { box, el, fill } from "./dom.js";
import { countUnsent, deleteDrafts } from "./drafts.js";
import { counted } from "./format.js";
import { persist } from "./poll.js";
import { failure } from "./problems.js";

/** @type {(shown: {token: string} | {ticket: string}, ifUnknown: string) => Promise<void>} */
async function signIn(shown, ifUnknown) {
  // It carries no session's key, so a refusal does not end the session that there may be.
  const response = await request("console/session", { method: "POST", body: JSON.stringify(shown) }, "").catch((cause) => {
    throw cause instanceof Refusal && cause.message.includes("valid token") ? new Refusal(ifUnknown) : cause;
  });
  localStorage.sessionKey = (await response.json()).key;
}

/**
 * Signs in with the ticket in the address, if there is one. It returns why that has failed, if it has.
 * @type {() => Promise<HTMLElement | undefined>}
 */
export async function redeemTicket() {
  const [, ticket] = location.hash.split("#ticket=");
  if (!ticket) return undefined;
  history.replaceState(null, "", location.pathname);
  return signIn({ ticket }, "That sign-in failed, or its link was used already.").then(() => undefined, failure);
}

/**
 * Signs out, and leaves no draft behind for the next person.
 * @type {(me: Overview, then: () => void) => unknown}
 */
export function signOut(me, then) {
  async function end() {
    await json("console/session", { method: "DELETE" });
    deleteDrafts(me);
    forgetAttachments();
    delete localStorage.sessionKey;
    then();
  }
  const unsent = countUnsent(me);
  if (!unsent) return end();
  return confirmDeletion("Sign out?", `That deletes ${counted(unsent, "unsent draft")} from this browser.`, "Delete and sign out", end);
}

/**
 * Resolves once the user has signed in through the form.
 * @type {(main: HTMLElement, signal: AbortSignal, earlierProblem?: HTMLElement) => Promise<void>}
 */
export async function signInPage(main, signal, earlierProblem) {
  const problem = box("stack", earlierProblem);
  const { hasProvider } = await persist(signal, () => read("console/session"));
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
      signIn({ token: token.value }, "That token is not known here.").then(resolve, (cause) => fill(problem, failure(cause)));
    };
  });
}
