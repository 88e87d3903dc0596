/** @import { Job, Overview, Page, Usage } from "./types.js" */
import { answer, prompt } from "./answer.js";
import { follow, tool } from "./api.js";
import { box, button, card, el, empty, fill, route, statusBadge, view, when } from "./dom.js";
import { inputPlace } from "./input.js";
import { took } from "./jobs.js";
import { diff } from "./pages.js";
import { timeline } from "./timeline.js";

/** @type {(usage: Usage) => string} */
const tokens = ({ inputTokens, cachedTokens, outputTokens }) =>
  `${inputTokens.toLocaleString()} in (${cachedTokens.toLocaleString()} cached), ${outputTokens.toLocaleString()} out`;

/** @param {number} count */
function times(count) {
  return count === 1 ? "Once" : `${count} times`;
}

/** @type {(job: Job, me: Overview) => HTMLElement} */
function facts(job, me) {
  const { usage, contextId, traceId } = job;
  const conversation = route("conversation", { agent: job.provider, id: contextId, caller: job.callerId });
  const all = {
    Agent: job.provider,
    Model: job.model,
    Caller: job.caller ?? me.caller,
    Worker: job.worker,
    Repository: job.repos?.join(", "),
    Begun: when(job.spawnedAt),
    Took: took(job),
    Resumed: job.resumed ? times(job.resumed) : "",
    Folder: job.cwd,
    "Copy of": job.copyOf,
    Conversation: contextId && el("a", { href: conversation }, contextId),
    Tokens: usage && tokens(usage),
    Cost: usage?.costUsd ? `$${usage.costUsd.toFixed(4)}` : "",
    Trace: traceId && me.traceUrl && el("a", { href: me.traceUrl + traceId, target: "_blank", rel: "noreferrer" }, traceId.slice(0, 8)),
  };
  return el("dl", {}, ...Object.entries(all).map(([name, value]) => value && box("", el("dt", {}, name), el("dd", {}, value))));
}

/**
 * Makes the buttons that put a job's changes into the folder that it had a copy of, and take them out again.
 * @param {string} id
 */
function applyButtons(id) {
  const outcome = el("small", { role: "status" });
  const apply = async (/** @type {boolean} */ reverse) => {
    outcome.textContent = "";
    const { directory, changedFiles, hint = "" } = await tool("apply_changes", { job_id: id, reverse });
    outcome.textContent = changedFiles?.length ? `Changed in ${directory}: ${changedFiles.join(", ")}. ${hint}` : hint;
  };
  return box("row", button("Apply to the folder", "", () => apply(false)), button("Undo there", "", () => apply(true)), outcome);
}

/** @param {Page} page */
export async function jobPage({ root, query, signal, me }) {
  const id = query.get("id") ?? "";
  const state = el("div", { className: "row grow", role: "status" });
  const about = box("card");
  const changes = box("stack");
  const stop = button("Stop", "danger", () => tool("kill_job", { job_id: id }));
  const said = answer();
  const steps = timeline();
  const input = inputPlace();
  const showState = view(state, (/** @type {Job} */ job) => [statusBadge(job), el("small", {}, job.activity)]);
  const showFacts = view(about, (/** @type {Job} */ job) => [facts(job, me)]);
  const showChanged = view(changes, (/** @type {string[]} */ files) =>
    [empty(files.length ? `So far: ${files.join(", ")}` : "They show when the turn has ended.")]);
  const { job } = await follow(id, signal, ({ job, events = [], result }) => {
    if (!about.isConnected) {
      fill(root, box("row", el("h1", {}, `Job ${job.jobId}`), state, stop), about,
        card("Prompt", prompt(job)), card("Answer", box("stack", said.element, input.element)),
        card("Tool calls", steps.element), card("Changes", changes));
    }
    stop.hidden = Boolean(job.completedAt);
    showState(job);
    input.show(job);
    showFacts({ ...job, activity: "" });
    showChanged(job.changedFiles ?? []);
    steps.add(events);
    if (result) said.end(result);
    else if (!job.completedAt) said.add(events);
  });
  const mayApply = job.copyOf && !job.callerId && job.changedFiles?.length;
  fill(changes, mayApply ? applyButtons(id) : null,
    job.changedFiles?.length ? diff(id) : empty(job.changedFiles ? "No file changed." : "They are not known for this job."));
}
