/** @import { Draft } from "./drafts.js" */
import { listJobs, patiently, Refusal, tool } from "./api.js";
import { encode } from "./attachments.js";
import { el, fill, notice } from "./dom.js";
import { persist } from "./poll.js";
import { failure } from "./problems.js";

/** @typedef {{text: string, files: File[]}} Message */

/** @typedef {{requestId: string, text: string, steeredJob?: string, isAccepted?: boolean}} Pending */

const randomName = () => [...crypto.getRandomValues(new Uint32Array(2))].map((part) => part.toString(36)).join("");

/**
 * Sends a form's messages, each exactly once.
 *
 * The draft has a pending message's request ID from before the first try until the outcome is known. A lost reply is asked for again
 * with that ID, and a page that was left meanwhile looks the job up by it.
 *
 * @param {object} form
 * @param {AbortSignal} form.signal
 * @param {Draft} form.draft
 * @param {HTMLElement} form.status
 * @param {() => Message} form.current what the form holds now
 * @param {(jobId: string) => Promise<unknown>} form.confirm may wait for the job, and throws to keep the message in the form
 * @param {(message: Message, wasAway: boolean) => void} form.onSent
 */
export function sender({ signal, draft, status, current, confirm, onSent }) {
  let isBusy = false;
  /** @type {() => Pending | undefined} */
  const pending = () => draft.read().pending;
  const forget = () => draft.update({ pending: undefined });

  /** @type {(name: string, args: object, message: Message, requestId: string) => Promise<{jobId: string, joined?: boolean}>} */
  async function call(name, args, { text, files }, requestId) {
    const whole = { ...args, text, attachments: await encode(files), request_id: requestId };
    const attempt = () => tool(name, whole, patiently()).catch((cause) => {
      if (!(cause instanceof Refusal)) fill(status, notice("No reply has come. Asking again, which cannot run the message twice…"));
      else if (cause.status !== 401) forget(); // an earlier try may have arrived before the session ended
      throw cause;
    });
    const reply = await persist(signal, attempt);
    if (reply.jobId) return reply;
    if (!reply.rawError.startsWith("store_error")) forget(); // that write may have gone through
    throw new Refusal(reply.rawError);
  }

  /** @type {(jobId: string, message: Message, wasAway: boolean) => Promise<void>} */
  async function settle(jobId, message, wasAway) {
    draft.update({ pending: { ...pending(), isAccepted: true } });
    try {
      await confirm(jobId);
    } finally {
      if (!signal.aborted) forget();
    }
    onSent(message, wasAway);
  }

  /** Finds out what has become of a pending message, and returns whether it has arrived. */
  async function recover() {
    const earlier = pending();
    if (!earlier) return false;
    const message = { text: earlier.text, files: current().files };
    // No list has a steer, so only its repetition tells.
    const [job] = earlier.steeredJob
      ? [await call("steer_job", { job_id: earlier.steeredJob }, message, earlier.requestId)]
      : (await persist(signal, () => listJobs({ request_id: earlier.requestId }))).jobs;
    if (job) {
      fill(status, notice("Your last message had arrived, and runs once."));
      await settle(job.jobId, message, true);
    } else if (earlier.isAccepted) {
      forget();
      fill(status, notice("This message was sent, and its job has been deleted since."));
    } else {
      fill(status, notice("There was no reply to this message. Sending it again cannot run it twice."));
    }
    return Boolean(job);
  }

  /** @param {() => Promise<unknown>} work */
  async function alone(work) {
    if (isBusy) return;
    isBusy = true;
    await work().catch((cause) => signal.aborted || fill(status, failure(cause)));
    isBusy = false;
  }

  /**
   * Sends what the form holds at this moment with a tool. `check` runs first, and throws to refuse.
   * @type {(name: string, args: Record<string, any>, check?: () => Promise<void>) => Promise<void>}
   */
  const send = (name, args, check) => alone(async () => {
    const message = current();
    if (pending() && (await recover())) return;
    fill(status, el("small", { role: "status" }, "Sending…"));
    await check?.();
    const earlier = pending();
    const requestId = earlier?.text === message.text ? earlier.requestId : randomName();
    draft.update({ pending: { requestId, text: message.text, steeredJob: args.job_id } });
    const { jobId, joined } = await call(name, args, message, requestId);
    fill(status, joined && notice("The reply was lost, but the message had arrived, and runs once."));
    await settle(jobId, message, false);
  });

  return { send, resume: () => alone(recover) };
}
