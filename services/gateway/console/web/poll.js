// Pages ask again and again, and hold no connection open: over plain HTTP, all tabs together have only six.

/** @import { Update } from "./types.js" */
import { NoAnswer, noAnswer, patiently, promptly, Refusal, request } from "./api.js";

const retryMs = 700;
const jobPollMs = 300;

/** @type {(ms: number) => Promise<void>} */
export const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

/** @type {Map<object, unknown>} the last failure of each attempt that is being repeated */
const failures = new Map();

function showConnection() {
  const notice = /** @type {HTMLElement} */ (document.getElementById("connection"));
  const [cause] = failures.values();
  const reason = cause instanceof Error && !(cause instanceof NoAnswer) ? cause.message : "The gateway does not answer";
  notice.textContent = `${reason}. This page may be out of date. Trying again…`;
  notice.hidden = !failures.size;
  document.body.classList.toggle("offline", failures.size > 0);
}

/**
 * Repeats an attempt until it works or is refused, or the page is left. Meanwhile a notice says that the page is out of date.
 * @template Value
 * @param {AbortSignal} signal
 * @param {() => Promise<Value>} attempt
 * @returns {Promise<Value>}
 */
export async function persist(signal, attempt) {
  const key = {};
  try {
    while (true) {
      signal.throwIfAborted();
      try {
        const value = await attempt();
        signal.throwIfAborted();
        return value;
      } catch (cause) {
        if (cause instanceof Refusal || signal.aborted) throw cause;
        failures.set(key, cause);
        showConnection();
      }
      await sleep(retryMs);
    }
  } finally {
    if (failures.delete(key)) showConnection();
  }
}

/** A refresh returns this to be called no more. */
export const finished = Symbol("finished");

/**
 * Calls refresh at once, and again after each pause while the tab is visible. Two calls never overlap, and `now` cuts a pause short.
 * @param {AbortSignal} signal
 * @param {number | (() => number)} pauseMs
 * @param {() => Promise<unknown>} refresh
 */
export function poll(signal, pauseMs, refresh) {
  let isWanted = false;
  let wake = () => {};
  const pause = () => new Promise((resolve) => {
    wake = () => resolve(undefined);
    setTimeout(wake, typeof pauseMs === "number" ? pauseMs : pauseMs());
  });
  const isDue = () => isWanted || !document.hidden || signal.aborted;
  async function run() {
    while ((await persist(signal, refresh)) !== finished) {
      if (!isWanted) await pause();
      while (!isDue()) await pause();
      isWanted = false;
    }
  }
  function now() {
    isWanted = true;
    wake();
  }
  const done = run().catch((cause) => {
    if (!signal.aborted) throw cause;
  });
  return { done, now };
}

/** As the first event to watch, this asks only for the status and the result. */
export const noEvents = -1;

/**
 * Shows a job's updates from that event on, until its result or until show returns `finished`.
 * @type {(jobId: string, from: number, signal: AbortSignal, show: (update: Update) => unknown) => Promise<void>}
 */
export function watchJob(jobId, from, signal, show) {
  let crashes = 0;
  return poll(signal, jobPollMs, async () => {
    const path = `api/jobs/${encodeURIComponent(jobId)}/events?now&from=${from}&crashes=${crashes}`;
    const response = await request(path, from === 0 ? patiently() : promptly());
    const lines = (await response.text().catch(noAnswer)).split("\n").slice(0, -1);
    if (!lines.length) throw new Error("The job's events cannot be read now");
    for (const line of lines) {
      const update = JSON.parse(line);
      from = update.next;
      crashes = update.crashes ?? 0;
      if (show(update) === finished || update.result) return finished;
    }
  }).done;
}
