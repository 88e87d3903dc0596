/** @import { Job, Page } from "./types.js" */
import { listJobs } from "./api.js";
import { box, el, empty, fill, route } from "./dom.js";
import { inputPlace } from "./input.js";
import { poll } from "./poll.js";

/** @type {() => Promise<Job[]>} */
export async function waitingJobs() {
  const { jobs } = await listJobs({ status_filter: "active", limit: 1000 });
  return jobs.filter(({ input }) => input).reverse();
}

/** @type {(page: Page, job: Job) => {element: HTMLElement, show: (job: Job) => void}} */
function waitingCard(page, { jobId, provider, contextId, promptPreview }) {
  const href = contextId ? route("conversation", { agent: provider, id: contextId }) : route("job", { id: jobId });
  const preface = box("text dim");
  const input = inputPlace(page, jobId);
  const element = el("article", { className: "card stack waiting-card" },
    box("row", el("a", { className: "grow", href }, promptPreview || jobId), el("small", {}, provider)), preface, input.element);
  /** @param {Job} job */
  function show(job) {
    preface.textContent = job.input?.preface ?? "";
    input.show(job);
  }
  return { element, show };
}

/** @param {Page} page */
export function waitingPage(page) {
  const list = box("stack");
  const none = empty("Loading…");
  /** @type {Map<string, {job: Job, card: ReturnType<typeof waitingCard>}>} */
  const shown = new Map();
  fill(page.root, el("h1", {}, "Waiting for you"), list, none);
  return poll(page.signal, 1000, async () => {
    const jobs = await waitingJobs();
    for (const job of jobs.filter(({ jobId }) => !shown.has(jobId))) {
      const card = waitingCard(page, job);
      shown.set(job.jobId, { job, card });
      list.append(card.element);
    }
    for (const [id, { job, card }] of shown) card.show(jobs.find(({ jobId }) => jobId === id) ?? { ...job, input: undefined });
    none.hidden = jobs.length > 0;
    none.textContent = "Nothing waits for you. Only an interactive turn can ask.";
  }).done;
}
