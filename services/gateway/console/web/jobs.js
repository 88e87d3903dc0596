/** @import { Job, Page } from "./types.js" */
import { every, rawTool } from "./api.js";
import { box, duration, el, empty, field, fill, route, select, statusBadge, table, view, when } from "./dom.js";
import { filters, pager } from "./list.js";

/** @type {(job: Job) => string} */
export const took = (job) => (job.completedAt ? duration(Date.parse(job.completedAt) - Date.parse(job.spawnedAt)) : "");

/** @param {Page} page */
export function jobsPage({ root, query, signal, me }) {
  const list = box("stack", empty("Loading…"));
  fill(root, el("h1", {}, "Jobs"),
    filters("jobs",
      field("Status", select("status", query.get("status"), [["", "all"], ["active"], ["completed"], ["failed"]])),
      field("Agent", select("agent", query.get("agent"), [["", "all"], ...me.agents.map(({ name }) => [name])])),
      me.admin && field("Caller", select("caller", query.get("caller"), [["", "all"], ...me.callers])),
      field("Conversation", el("input", { type: "search", name: "context", value: query.get("context") ?? "" }))),
    list);
  /** @param {Job} job */
  const row = (job) => [
    box("", el("a", { href: route("job", { id: job.jobId }) }, job.promptPreview || job.jobId),
      job.repos && box("dim", job.repos.join(", ")), job.activity && box("dim", job.activity)),
    statusBadge(job), box("", job.provider, job.worker && box("dim", job.worker)),
    job.caller ?? me.caller, when(job.spawnedAt), took(job),
  ];
  const whenEmpty = query.size ? "No job matches." : "No jobs yet. They show here as they begin.";
  const show = view(list, (/** @type {{jobs: Job[], next?: string}} */ { jobs, next }) => [
    box("card", jobs.length ? table(["Prompt", "Status", "Agent", "Caller", "Begun", "Took"], jobs.map(row)) : empty(whenEmpty)),
    pager("jobs", query, next),
  ]);
  return every(signal, 1500, async () => {
    const { content, _meta } = await rawTool("list_jobs", {
      status_filter: query.get("status") ?? "all",
      agent: query.get("agent"),
      context_id: query.get("context"),
      cursor: query.get("cursor"),
      caller: query.get("caller"),
      all_callers: me.admin && !query.has("caller"),
      all_folders: true,
    });
    show({ jobs: JSON.parse(content[0].text ?? ""), next: _meta?.nextCursor });
  });
}
