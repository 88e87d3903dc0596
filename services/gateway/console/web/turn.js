/** @import { Job } from "./types.js" */
import { answer, prompt } from "./answer.js";
import { tool } from "./api.js";
import { badge, box, button, el, route, statusBadge, view, when } from "./dom.js";
import { inputPlace } from "./input.js";

/**
 * Makes the card of one of a conversation's jobs.
 * @param {Job} job
 * @param {(turn: number) => Promise<string | undefined>} rewind returns a hint, if there is one
 */
export function turnCard(job, rewind) {
  const state = box("row grow");
  const said = answer();
  const input = inputPlace();
  const rewound = box("stack");
  const undone = Object.assign(badge("taken back"), { hidden: true });
  const stop = button("Stop", "danger", () => tool("kill_job", { job_id: job.jobId }));
  const back = Object.assign(button("Rewind to here", "link", async () => {
    const hint = await rewind(job.turn ?? 0);
    rewound.replaceChildren(box("notice", `The next message goes on from this turn. ${hint ?? "The files are as it left them."}`));
  }), { hidden: true });
  const showState = view(state, (/** @type {Job} */ job) => [
    statusBadge(job), when(job.spawnedAt), el("small", { className: "grow" }, job.input ? "" : job.activity),
    el("a", { href: route("job", { id: job.jobId }) },
      job.changedFiles?.length ? `Details and diff (${job.changedFiles.length})` : "Details"),
  ]);
  const element = el("article", { className: "card stack" },
    prompt(job), said.element, input.element, box("row", undone, state, stop, back), rewound);
  return {
    element,
    said,
    hasAnswer: false,
    /** @param {Job} now */
    show(now) {
      job = now;
      stop.hidden = Boolean(job.completedAt);
      input.show(job);
      showState(job);
    },
    /** @type {(place: {undoneTurns: number[], canGoBackTo: (turn: number) => boolean}) => void} */
    showPlace({ undoneTurns, canGoBackTo }) {
      undone.hidden = !undoneTurns.includes(job.turn ?? 0);
      back.hidden = !canGoBackTo(job.turn ?? 0);
      if (!back.hidden) rewound.replaceChildren();
    },
  };
}
