/** @import { Job, Overview, Page, Usage } from "./types.js" */
import { statusOf } from "./api.js";
import { applyButtons } from "./apply.js";
import { bestOfPage } from "./best-of.js";
import { changes } from "./changes.js";
import { box, card, el, factList, fill, outsideLink, route, view } from "./dom.js";
import { counted } from "./format.js";
import { finished, persist, poll } from "./poll.js";
import { turnCard } from "./turn.js";

/** @type {(usage: Usage) => string} */
const tokens = ({ inputTokens, cachedTokens, outputTokens }) =>
  `${inputTokens.toLocaleString()} in (${cachedTokens.toLocaleString()} cached), ${outputTokens.toLocaleString()} out`;

/** @type {(job: Job, me: Overview) => HTMLElement} */
function facts(job, me) {
  const { usage, contextId, traceId } = job;
  const conversation = route("conversation", { agent: job.provider, id: contextId, caller: job.callerId });
  return factList({
    Agent: job.provider,
    Model: job.model,
    Caller: job.caller ?? me.caller,
    Worker: job.worker,
    Repository: job.repos?.join(", "),
    Resumed: job.resumed ? counted(job.resumed, "time") : "",
    Folder: job.cwd,
    "Copy of": job.copyOf,
    Conversation: contextId && el("a", { href: conversation }, contextId),
    Tokens: usage && tokens(usage),
    Trace: traceId && me.traceUrl && outsideLink(me.traceUrl + traceId, traceId.slice(0, 8)),
  });
}

/** @param {Page} page */
export async function jobPage(page) {
  const { root, query, signal, me } = page;
  let job = await persist(signal, () => statusOf(query.get("id") ?? ""));
  if (job.kind === "best_of") return bestOfPage(page, job);
  const about = box("card");
  const applying = box("stack");
  const showFacts = view(about, (/** @type {Job} */ now) => [facts(now, me)]);
  const changed = changes({ job_id: job.jobId }, 10);
  /** @param {Job} now */
  function onUpdate(now) {
    job = now;
    showFacts({ ...now, activity: "" });
  }
  const turn = turnCard(page, job, { showsSteps: true, onUpdate });
  fill(root, el("h1", {}, `Job ${job.jobId}`), about, turn.element, !job.kind && card("Changes of this turn", applying, changed.element));
  turn.watch();
  async function refreshChanges() {
    const hasEnded = job.completedAt;
    if (!(await changed.refresh()) || !hasEnded) return;
    fill(applying, applyButtons(job));
    return finished;
  }
  if (!job.kind) await poll(signal, 1000, refreshChanges).done;
  await poll(signal, 3000, () => statusOf(job.jobId)).done; // a reset deletes the job, and the refusal then takes the page's place
}
