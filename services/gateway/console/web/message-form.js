/** @import { Page } from "./types.js" */
/** @import { Draft } from "./drafts.js" */
import { listJobs, Refusal, tool } from "./api.js";
import { attachments, encode } from "./attachments.js";
import { checkbox, field, select, valuesOf } from "./controls.js";
import { box, el, fill, notice } from "./dom.js";
import { removeSent } from "./drafts.js";
import { persist } from "./poll.js";
import { failure } from "./problems.js";

const permissions = ["read", "edit", "full"];
const sendTimeoutMs = 120_000;

const randomName = () => [...crypto.getRandomValues(new Uint32Array(2))].map((part) => part.toString(36)).join("");

/**
 * Makes the parts of a form for a message, and sends that exactly once.
 *
 * The draft has the request ID from before the first try until the outcome is known. A lost reply is asked for again with that ID,
 * and a page that was left meanwhile looks the job up by it.
 *
 * @param {Page} page
 * @param {Draft} draft
 * @param {(jobId: string) => Promise<() => void>} accepted may wait for the job, and throws to keep the message in the form.
 *   It returns what to do once the message is out of the form.
 */
export function messageForm({ me, signal }, draft, accepted) {
  const form = el("form", { className: "card stack" });
  const text = el("textarea", { name: "text", rows: 3, required: true });
  const files = attachments(form, draft);
  const status = box("stack");
  const allowed = permissions.slice(0, permissions.indexOf(me.ceiling) + 1);
  const permission = select("permission", "", [["", "default"], ...allowed.map((name) => [name])]);
  form.onsubmit = (event) => event.preventDefault();
  let isSending = false;

  /** @type {(jobId: string, sentText: string, sentFiles: File[]) => Promise<void>} */
  async function settle(jobId, sentText, sentFiles) {
    const then = await accepted(jobId).catch((cause) => {
      if (!signal.aborted) draft.update({ pending: undefined });
      throw cause;
    });
    draft.update({ pending: undefined });
    removeSent(text, sentText, draft);
    files.remove(sentFiles);
    then();
  }

  /** Returns whether a message whose outcome was not known has arrived. */
  async function recover() {
    const { pending } = draft.read();
    if (!pending) return false;
    const { jobs } = await persist(signal, () => listJobs({ request_id: pending.requestId }));
    if (!jobs.length) return false;
    fill(status, notice("Your last message had arrived, and runs once."));
    await settle(jobs[0].jobId, pending.text, files.files());
    return true;
  }

  /** @type {(name: string, args: object) => Promise<void>} */
  async function deliver(name, args) {
    const sentText = text.value;
    const sentFiles = files.files();
    const { pending } = draft.read();
    const requestId = pending?.text === sentText ? pending.requestId : randomName();
    const whole = { ...args, text: sentText, attachments: await encode(sentFiles), request_id: requestId };
    draft.update({ pending: { requestId, text: sentText } });
    fill(status, el("small", { role: "status" }, "Sending…"));
    let wasInDoubt = false;
    const attempt = () => tool(name, whole, { signal: AbortSignal.timeout(sendTimeoutMs) }).catch((cause) => {
      if (cause instanceof Refusal) {
        if (cause.status !== 401) draft.update({ pending: undefined }); // an earlier try may have arrived before the sign-out
      } else {
        wasInDoubt = true;
        fill(status, notice("No reply has come. Asking again, which cannot run the message twice…"));
      }
      throw cause;
    });
    const { jobId, rawError, joined } = await persist(signal, attempt);
    if (!jobId) {
      if (!rawError.startsWith("store_error")) draft.update({ pending: undefined }); // that write may have gone through
      throw new Refusal(rawError);
    }
    if (joined) fill(status, notice("The reply was lost, but the message had arrived, and runs once."));
    else fill(status, wasInDoubt && notice("It is sent."));
    await settle(jobId, sentText, sentFiles);
  }

  /** @param {() => Promise<unknown>} work */
  async function alone(work) {
    if (isSending) return;
    isSending = true;
    await work().catch((cause) => signal.aborted || fill(status, failure(cause)));
    isSending = false;
  }

  /**
   * Sends the message with a tool. `prepare` returns the other arguments, and throws to refuse.
   * @type {(name: string, prepare: () => Promise<object>) => Promise<void>}
   */
  const send = (name, prepare) => alone(async () => {
    if (!form.reportValidity() || (await recover())) return;
    await deliver(name, await prepare());
  });

  /** Call this once the form has been filled from its draft. */
  const resume = () => alone(async () => {
    if (draft.read().pending && !(await recover())) {
      fill(status, notice("There was no reply to this message. Sending it again cannot run it twice."));
    }
  });

  /** Returns the arguments that the fields of `options` and `choices` stand for. */
  function turnArguments() {
    const { permission, interactive, model, verify, max_cost_usd } = valuesOf(form);
    return { permission, interactive: Boolean(interactive), model, verify, max_cost_usd: Number(max_cost_usd) || undefined, wait_s: 0 };
  }

  const options = [
    field("Check with (a command)", el("input", { name: "verify", placeholder: "make test" })),
    field("Model", el("input", { name: "model" })),
    field("Most dollars a turn", el("input", { name: "max_cost_usd", type: "number", min: "0.000001", step: "any" })),
  ];
  const choices = [field("Permission", permission), checkbox("May ask me", "interactive")];
  return { form, text, files: files.element, status, permission, options, choices, turnArguments, send, resume };
}
