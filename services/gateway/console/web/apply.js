/** @import { Job } from "./types.js" */
import { tool } from "./api.js";
import { button } from "./controls.js";
import { box, el } from "./dom.js";

/**
 * Makes the buttons that put a job's changes into the folder that it had a copy of, and take them out again, if it has any such.
 * @type {(job: Job) => HTMLElement | undefined}
 */
export function applyButtons({ jobId, copyOf, callerId, changedFiles }) {
  if (!copyOf || callerId || !changedFiles?.length) return undefined;
  const outcome = el("small", { role: "status" });
  const apply = async (/** @type {boolean} */ reverse) => {
    outcome.textContent = "";
    const { directory, changedFiles: written, hint = "" } = await tool("apply_changes", { job_id: jobId, reverse });
    outcome.textContent = written?.length ? `Changed in ${directory}: ${written.join(", ")}. ${hint}` : hint;
  };
  return box("row", button("Apply to the folder", "", () => apply(false)), button("Undo there", "", () => apply(true)), outcome);
}
