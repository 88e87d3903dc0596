/** @import { Job, Page } from "./types.js" */
import { ending, prompt } from "./answer.js";
import { read, statusOf, tool } from "./api.js";
import { applyButtons } from "./apply.js";
import { changes } from "./changes.js";
import { button } from "./controls.js";
import { badge, box, el, fill, notice, route, view } from "./dom.js";
import { dollars, statusBadge, took } from "./format.js";
import { finished, poll } from "./poll.js";
import { turnCard } from "./turn.js";

/** @type {(jobId: string) => Promise<Job | undefined>} an attempt goes when its conversation is reset */
const findAttempt = (jobId) => statusOf(jobId).catch((cause) => {
  if (!cause.message.includes("not found")) throw cause;
  return undefined;
});

const resetNotice = () => notice("This attempt's conversation has been reset.");

/** @type {(page: Page, job: Job) => {element: HTMLElement, refresh: () => Promise<void>, win: () => void}} */
function attemptColumn(page, job) {
  const conversation = route("conversation", { agent: job.provider, id: job.contextId, caller: job.callerId });
  const heading = box("row", el("h2", { className: "grow" }, job.provider));
  const actions = [el("a", { href: conversation }, "Go on with it")];
  const turn = turnCard(page, job, { showsSteps: false, heading, actions, onUpdate: (now) => (job = now) });
  const changed = changes({ job_id: job.jobId }, 3);
  const applying = box("stack");
  let isFinal = false;
  turn.watch();
  async function refresh() {
    if (isFinal) return;
    const now = await findAttempt(job.jobId);
    if (!now) {
      fill(element, resetNotice());
      return;
    }
    isFinal = (await changed.refresh()) && Boolean(now.completedAt);
    if (isFinal) fill(applying, applyButtons(now));
  }
  const element = box("stack", turn.element, box("card stack", applying, changed.element));
  return { element, refresh, win: () => heading.append(badge("winner")) };
}

/**
 * Shows the attempts of a best_of side by side. Once it has ended, the best is first.
 * @type {(page: Page, job: Job) => Promise<void>}
 */
export function bestOfPage(page, job) {
  const { jobId } = job;
  /** @type {Map<string, ReturnType<typeof attemptColumn> | {element: HTMLElement, refresh?: undefined, win?: undefined}>} */
  const columns = new Map();
  const state = box("row grow");
  const verdict = box("stack");
  const attempts = box("grid attempts");
  const stop = button("Stop all", "danger", () => tool("kill_job", { job_id: jobId }));
  const showState = view(state, (/** @type {Job} */ now) => [statusBadge(now), el("small", {}, now.activity || took(now))]);
  fill(page.root,
    box("row", el("h1", {}, `Best of ${job.attempts?.length}`), state, stop), box("card stack", prompt(job), verdict), attempts);

  /** @param {string} id */
  async function columnOf(id) {
    const found = await findAttempt(id);
    return found ? attemptColumn(page, found) : { element: resetNotice() };
  }

  /** @param {Job} ended */
  async function showVerdict(ended) {
    const { winner, reason, rawError, hint, usage } = await read(`v1/best-of/${jobId}?wait_s=0&max_chars=100`);
    columns.get(winner?.jobId)?.win?.();
    const cost = usage?.costUsd && el("small", {}, `All of it has cost ${dollars(usage.costUsd)}.`);
    fill(verdict, reason && box("text", reason), rawError && ending(ended, rawError), hint && notice(hint), cost);
  }

  return poll(page.signal, 1000, async () => {
    const now = await statusOf(jobId);
    const ids = now.attempts ?? [];
    for (const id of ids) columns.set(id, columns.get(id) ?? (await columnOf(id)));
    fill(attempts, ...ids.map((id) => columns.get(id)?.element));
    showState(now);
    stop.hidden = Boolean(now.completedAt);
    await Promise.all([...columns.values()].map((column) => column.refresh?.()));
    if (!now.completedAt) return;
    await showVerdict(now);
    return finished;
  }).done;
}
