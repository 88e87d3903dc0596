/** @import { Job, Page } from "./types.js" */
import { listJobs } from "./api.js";
import { field, select } from "./controls.js";
import { box, el, fill, route } from "./dom.js";
import { statusBadge, took, when } from "./format.js";
import { filters, showList } from "./list.js";
import { explain } from "./problems.js";

const statuses = [["", "all"], ["active"], ["completed"], ["error", "failed"], ["stopped"]];

/** @type {(job: Job) => string | undefined} */
function remark({ activity, error, killedByUser, stoppedBy }) {
  if (killedByUser && stoppedBy) return `Stopped by ${stoppedBy}`;
  if (!error) return activity;
  const { code, detail } = explain(error);
  return [code, detail].filter(Boolean).join(": ");
}

/** @param {Page} page */
export function jobsPage(page) {
  const { root, query, me } = page;
  fill(root, el("h1", {}, "Jobs"),
    filters("jobs", query,
      field("Status", select("status", query.get("status"), statuses)),
      field("Agent", select("agent", query.get("agent"), [["", "all"], ...me.agents.map(({ name }) => [name])])),
      me.admin && field("Caller", select("caller", query.get("caller"), [["", "all"], ...(me.callers ?? [])]))));
  const args = {
    status_filter: query.get("status") ?? "all",
    agent: query.get("agent"),
    caller: query.get("caller"),
    all_callers: me.admin && !query.has("caller"),
  };
  return showList(page, {
    name: "jobs",
    headings: ["Prompt", "Status", "Agent", "Caller", "Begun", "Took"],
    whenEmpty: "No jobs yet. They show here as they begin.",
    async read(range) {
      const { jobs, next } = await listJobs({ ...args, ...range });
      return { entries: jobs, next };
    },
    row: (job) => [
      box("",
        el("a", { href: route("job", { id: job.jobId }) }, job.promptPreview || job.jobId),
        box("dim", [job.jobId, job.kind?.replace("_", " "), job.contextId, ...(job.repos ?? [])].filter(Boolean).join(" · ")),
        box(job.error && !job.killedByUser ? "cause" : "dim", remark(job))),
      statusBadge(job),
      box("", job.provider, job.worker && box("dim", job.worker)),
      job.caller ?? me.caller,
      when(job.spawnedAt),
      took(job),
    ],
  });
}
