/** @import { Address, Conversation, Job, Page } from "./types.js" */
import { listJobs, tool } from "./api.js";
import { button } from "./controls.js";
import { badge, box, el, empty, fill, notice, route } from "./dom.js";
import { counted } from "./format.js";
import { readWhole } from "./long-text.js";
import { turnCard } from "./turn.js";

const pageSize = 20;
const keptTurns = 20;

/**
 * Makes the list of a conversation's jobs.
 * @param {Page} page
 * @param {Address} address
 * @param {{onChange: () => void, reuse: (text: string) => void}} conversation
 */
export function turnList(page, address, { onChange, reuse }) {
  /** @type {Map<string, ReturnType<typeof entryOf>>} */
  const entries = new Map();
  const list = box("stack");
  const status = box("stack");
  /** @type {string | undefined} */
  let olderCursor;
  /** @type {Conversation | undefined} */
  let conversation;
  const older = button("Show earlier turns", "link", async () => {
    const { jobs, next } = await listJobs({ ...address, limit: pageSize, cursor: olderCursor });
    olderCursor = next;
    show(jobs);
  });

  /** @param {number} turn */
  async function rewind(turn) {
    const { hint } = await tool("rewind_session", { agent: address.agent, context_id: address.context_id, turn });
    fill(status, notice(`The next message goes on from turn ${turn}. ${hint ?? "The files are as it left them."}`));
    onChange();
  }

  /**
   * @param {Job} job
   * @param {boolean} isNewest
   */
  function entryOf(job, isNewest) {
    const undone = badge("taken back");
    const details = el("a", { href: route("job", { id: job.jobId }) });
    const again = button("Use again", "link", async () => reuse(await readWhole(job.jobId, "prompt")));
    const fork = el("a", {}, "Fork from here");
    const back = button("Rewind to here", "link", () => rewind(job.turn ?? 0));
    const actions = [undone, again, fork, back, details];
    // A job that another agent has taken over is in no list of this conversation, so only its card knows of it.
    const { element, show } = turnCard(page, job, { showsSteps: isNewest, actions, onUpdate: (now) => (job = now) });

    function showPlace() {
      const { turns = 0, undoneTurns = [], jobs = [] } = conversation ?? {};
      const { turn = 0, kind, changedFiles, completedAt, status } = job;
      let current = turns;
      while (undoneTurns.includes(current)) current--;
      const isEarlier = !address.caller && !kind && Boolean(completedAt) && turn !== current && turn > Math.max(turns - keptTurns, 0);
      undone.hidden = !undoneTurns.includes(turn);
      again.hidden = Boolean(address.caller || kind) || !completedAt || status === "completed";
      back.hidden = !isEarlier || jobs.length > 0;
      fork.hidden = !isEarlier;
      fork.href = route("new", { fork_from: address.context_id, fork_agent: address.agent, fork_turn: String(turn) });
      details.textContent = changedFiles?.length ? `Details, ${counted(changedFiles.length, "file")}` : "Details";
    }
    return { job: () => job, element, show, showPlace };
  }

  const oldestFirst = () => [...entries.values()].sort((a, b) => Date.parse(a.job().spawnedAt) - Date.parse(b.job().spawnedAt));
  const knownJobs = () => oldestFirst().map(({ job }) => job());

  /** @type {(jobs: Job[], newest?: Job) => void} the jobs come newest first */
  function show(jobs, newest) {
    for (const job of jobs.toReversed()) {
      const entry = entries.get(job.jobId) ?? entryOf(job, job === newest);
      entries.set(job.jobId, entry);
      entry.show(job);
    }
    const all = oldestFirst();
    for (const entry of all) entry.showPlace();
    const missing = (knownJobs().find(({ turn }) => turn)?.turn ?? 1) - 1;
    const note = missing > 0 && box("dim", `Not shown: ${counted(missing, "earlier turn")}, from before a fork or no longer kept.`);
    fill(list, olderCursor ? older : note, ...all.map(({ element }) => element),
      !all.length && empty("No turns are kept for this conversation."));
  }

  /** @param {Conversation} now reads back as far as any job is new or was unfinished, however many that are */
  async function refresh(now) {
    const known = knownJobs();
    const until = known.find(({ completedAt }) => !completedAt) ?? known.at(-1);
    let part = await listJobs({ ...address, limit: pageSize });
    const jobs = part.jobs;
    if (!until) olderCursor = part.next;
    const isFarEnough = () => !until || jobs.some(({ jobId, spawnedAt }) => jobId === until.jobId || spawnedAt < until.spawnedAt);
    while (part.next && !isFarEnough()) {
      part = await listJobs({ ...address, cursor: part.next });
      jobs.push(...part.jobs);
    }
    if (now.jobs?.length) fill(status);
    conversation = now;
    show(jobs, jobs[0]);
  }
  return { element: box("stack", list, status), refresh, jobs: knownJobs };
}
