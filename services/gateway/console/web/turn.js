/** @import { Job, Page, Update } from "./types.js" */
/** @import { Child } from "./dom.js" */
import { answer, prompt } from "./answer.js";
import { tool } from "./api.js";
import { button } from "./controls.js";
import { box, el, fill, view } from "./dom.js";
import { counted, dollars, statusBadge, took, when } from "./format.js";
import { inputPlace } from "./input.js";
import { noEvents, watchJob } from "./poll.js";
import { failure } from "./problems.js";
import { stepList } from "./steps.js";

/** @type {(job: Job, error: string) => string} */
function whyNoSteps(job, error) {
  if (job.archived) return "Its steps are no longer kept.";
  if (error.startsWith("worker_lost") || job.resumed) return "No step was saved. What the lost worker did is not known.";
  return "No tool calls.";
}

/**
 * Makes the part of a card that has a turn's steps. Those of a turn that has ended are fetched only when they are opened.
 * @type {(page: Page, job: Job, isOpen: boolean) => {element: HTMLElement, add: (update: Update) => void, lastWords: () => string}}
 */
function stepsPart({ signal }, job, isOpen) {
  const steps = stepList();
  const summary = el("summary", {}, "Steps");
  const note = box("dim");
  const element = el("details", { open: isOpen, hidden: isOpen }, summary, steps.element, note);
  /** @param {Update} update */
  function add(update) {
    steps.add(update);
    if (steps.countCalls()) fill(summary, `Steps, with ${counted(steps.countCalls(), "tool call")}`);
    fill(note, update.result && steps.isEmpty() && whyNoSteps(update.job, update.result.rawError ?? ""));
    element.hidden = steps.isEmpty() && !update.result;
  }
  const load = () => watchJob(job.jobId, 0, signal, add).catch((cause) => fill(note, failure(cause)));
  if (!isOpen) element.addEventListener("toggle", load, { once: true });
  return { element, add, lastWords: steps.lastWords };
}

/**
 * Makes the card of one job, with all that it does as it happens.
 * @param {Page} page
 * @param {Job} job
 * @param {{showsSteps: boolean, heading?: Child, actions?: Child[], onUpdate?: (job: Job) => void}} options
 *   A heading takes the place of the prompt. onUpdate is called whenever the job has been looked at.
 */
export function turnCard(page, job, { showsSteps, heading, actions = [], onUpdate }) {
  const { jobId, kind } = job;
  const hasSteps = !kind || kind === "review";
  const watchesSteps = hasSteps && (showsSteps || !job.completedAt);
  const steps = stepsPart(page, job, watchesSteps);
  const said = answer();
  const input = inputPlace(page, jobId);
  const problem = box("stack");
  const state = box("row grow");
  const stop = button("Stop", "danger", () => tool("kill_job", { job_id: jobId }), problem);
  const showState = view(state, (/** @type {Job} */ now) => [
    statusBadge(now),
    when(now.spawnedAt),
    el("small", {}, [hasSteps && now.permission, took(now), dollars(now.usage?.costUsd)].filter(Boolean).join(" · ")),
    !now.input && now.activity && el("small", { className: "excerpt if-online" }, now.activity),
  ]);
  const element = el("article", { className: "card stack" },
    heading ?? prompt(job), hasSteps && steps.element, said.element, input.element, problem, box("row", state, ...actions, stop));
  let isWatched = false;

  /** @param {Job} now */
  function draw(now) {
    stop.hidden = Boolean(now.completedAt);
    input.show(now);
    showState(now);
    onUpdate?.(now);
  }

  /** @param {Update} update */
  function showUpdate(update) {
    draw(update.job);
    if (watchesSteps) steps.add(update);
    if (update.result) said.end(update.job, update.result);
    else if (!update.job.completedAt) said.showSoFar(steps.lastWords());
  }

  /** From now on, the card keeps itself up to date. */
  async function watch() {
    if (isWatched) return;
    isWatched = true;
    await watchJob(jobId, watchesSteps ? 0 : noEvents, page.signal, showUpdate).catch((cause) => fill(problem, failure(cause)));
  }

  /** @param {Job} listed the job as a list has it. That is all there is to know of one that waits its turn. */
  function show(listed) {
    if (!isWatched) draw(listed);
    if (listed.status !== "spawned") watch();
  }
  show(job);
  return { element, show, watch };
}
