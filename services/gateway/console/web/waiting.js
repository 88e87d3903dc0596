/** @import { Job, Page } from "./types.js" */
import { every, tool } from "./api.js";
import { box, el, empty, fill, route } from "./dom.js";
import { inputPlace } from "./input.js";

/** @type {() => Promise<Job[]>} */
export async function waitingJobs() {
  const jobs = /** @type {Job[]} */ (await tool("list_jobs", { status_filter: "active", all_folders: true, limit: 1000 }));
  return jobs.filter(({ input }) => input).reverse();
}

/** @param {Job} job */
function waitingCard({ jobId, provider, contextId, promptPreview }) {
  const href = contextId ? route("conversation", { agent: provider, id: contextId }) : route("job", { id: jobId });
  const preface = el("div", { className: "text dim" });
  const input = inputPlace();
  const element = el("article", { className: "card stack" },
    box("row", el("a", { className: "grow", href }, promptPreview || jobId), el("small", {}, provider)), preface, input.element);
  /** @param {Job} job */
  function show(job) {
    preface.textContent = job.input?.preface ?? "";
    input.show(job);
    element.hidden = !input.element.hasChildNodes();
  }
  return { element, show };
}

/** @param {Page} page */
export function waitingPage({ root, signal }) {
  const list = box("stack");
  const none = empty("Loading…");
  /** @type {Map<string, {job: Job, card: ReturnType<typeof waitingCard>}>} */
  const shown = new Map();
  fill(root, el("h1", {}, "Waiting for you"), list, none);
  return every(signal, 1000, async () => {
    const jobs = await waitingJobs();
    for (const job of jobs.filter(({ jobId }) => !shown.has(jobId))) {
      const card = waitingCard(job);
      shown.set(job.jobId, { job, card });
      list.append(card.element);
    }
    for (const [id, { job, card }] of shown) card.show(jobs.find(({ jobId }) => jobId === id) ?? { ...job, input: undefined });
    Object.assign(none, { hidden: jobs.length > 0, textContent: "Nothing waits for you. Only an interactive turn can ask." });
  });
}
