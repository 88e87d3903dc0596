/** @import { Job, Page } from "./types.js" */
import { every, follow, json, rawTool, Refusal, tool } from "./api.js";
import { composer } from "./composer.js";
import { box, button, card, el, empty, fill, route } from "./dom.js";
import { files } from "./files.js";
import { turnCard } from "./turn.js";

const pageSize = 20;
const keptTurns = 20;

/**
 * Says which of a conversation's turns are taken back, and which it can go back to.
 * @param {{context_id: string, agent: string}} address
 */
async function placeOf({ context_id, agent }) {
  const { turns = 0, undoneTurns = [], jobs = [] } = await json(`api/conversation?${new URLSearchParams({ context_id, agent })}`);
  let current = turns;
  while (undoneTurns.includes(current)) current--;
  const canGoBackTo = (/** @type {number} */ turn) => !jobs.length && turn !== current && turn > Math.max(turns - keptTurns, 0);
  return { undoneTurns, canGoBackTo };
}

/** @type {(address: {context_id: string}) => HTMLElement} */
function resetButton(address) {
  const dialog = el("dialog", { className: "card" });
  const reset = async () => {
    await tool("reset_session", address);
    location.hash = route("conversations");
  };
  fill(dialog, box("stack",
    el("h2", {}, `Reset ${address.context_id}?`),
    "Its jobs are stopped, and its history and private workspace are deleted for good.",
    box("row", button("Keep it", "", () => dialog.close()), button("Delete it", "danger", reset))));
  return box("", button("Reset", "danger", () => dialog.showModal()), dialog);
}

/** @param {Page} page */
export async function conversationPage({ root, query, signal, me }) {
  const address = { context_id: query.get("id") ?? "", agent: query.get("agent") ?? "", caller: query.get("caller") ?? "" };
  if (!address.context_id) {
    const form = composer(me, undefined, (agent, id) => {
      location.hash = route("conversation", { agent, id });
    });
    fill(root, el("h1", {}, "New conversation"), form.element);
    return;
  }
  /** @type {Map<string, ReturnType<typeof turnCard>>} */
  const turns = new Map();
  const followed = new Set();
  const list = box("stack");
  const workspace = files(address);
  const none = empty("Loading…");
  /** @type {string | undefined} */
  let olderCursor;
  let showsWorkspace = false;
  const older = Object.assign(button("Show earlier turns", "link", () => load(olderCursor)), { hidden: true });
  const form = address.caller ? undefined : composer(me, address, () => load());

  /** @param {number} turn */
  async function rewind(turn) {
    const { hint } = await tool("rewind_session", { ...address, turn });
    await load();
    workspace.refresh();
    return hint;
  }

  /** @param {string} [cursor] */
  async function load(cursor) {
    const { content, _meta } = await rawTool("list_jobs", { ...address, limit: pageSize, cursor });
    const jobs = /** @type {Job[]} */ (JSON.parse(content[0].text ?? "")).reverse();
    if (cursor || !turns.size) {
      olderCursor = _meta?.nextCursor;
      older.hidden = !olderCursor;
    }
    const fresh = jobs.filter(({ jobId }) => !turns.has(jobId)).map((job) => {
      const turn = turnCard(job, rewind);
      turns.set(job.jobId, turn);
      return turn.element;
    });
    if (cursor) list.prepend(...fresh);
    else list.append(...fresh);
    Object.assign(none, { hidden: turns.size > 0, textContent: "No turns are kept for this conversation." });
    for (const job of jobs) {
      if (!followed.has(job.jobId)) turns.get(job.jobId)?.show(job); // a list may be older than the job's own stream
    }
    if (!cursor) form?.setRunning(jobs.find(({ completedAt }) => !completedAt)?.jobId ?? "");
    const haveEnded = await showAnswers(jobs);
    if (!cursor && (haveEnded || !showsWorkspace)) workspace.refresh();
    showsWorkspace = true;
    if (form && jobs.some(({ turn }) => turn)) await showPlaces();
  }

  async function showPlaces() {
    try {
      const place = await placeOf(address);
      for (const turn of turns.values()) turn.showPlace(place);
    } catch (cause) {
      if (!(cause instanceof Refusal)) throw cause; // otherwise the conversation has just been reset
    }
  }

  /**
   * Fills in the answers that are missing, and returns whether any turn has newly ended.
   * Only a running job is followed, since a browser allows few connections.
   * @param {Job[]} jobs
   */
  async function showAnswers(jobs) {
    const ended = [];
    for (const { jobId, status, completedAt } of jobs) {
      const turn = turns.get(jobId);
      if (!turn || turn.hasAnswer) continue;
      if (completedAt) ended.push(jobId);
      if (status !== "running") continue;
      turn.hasAnswer = true;
      followed.add(jobId);
      follow(jobId, signal, ({ job, events = [], result }) => {
        turn.show(job);
        if (result) turn.said.end(result);
        else turn.said.add(events);
      }).then(workspace.refresh, () => followed.delete(jobId)); // after a failure, the next load still shows the status
    }
    if (!ended.length) return false;
    for (const result of (await tool("wait_for_jobs", { job_ids: ended })).done) {
      Object.assign(turns.get(result.jobId) ?? {}, { hasAnswer: true });
      turns.get(result.jobId)?.said.end(result);
    }
    return true;
  }

  fill(root,
    box("row", el("h1", {}, address.context_id), el("span", { className: "dim grow" }, `with ${address.agent}`), resetButton(address)),
    box("split",
      box("stack", older, list, none, form?.element),
      card("Workspace", workspace.element)));
  await every(signal, 1000, load);
}
