/** @import { Job, Result, Verification } from "./types.js" */
/** @import { Child } from "./dom.js" */
import { badge, box, el, fill, notice, outsideLink } from "./dom.js";
import { longText } from "./long-text.js";
import { markdown } from "./markdown.js";
import { failure } from "./problems.js";

const previewChars = 200;

/** @type {Record<string, string>} */
const kinds = { push: "Push", apply: "Apply changes", review: "Review" };

/** @type {(job: Job) => HTMLElement} */
export function prompt({ jobId, kind = "", promptPreview = "", attachments }) {
  const isWhole = promptPreview.length < previewChars;
  const words = [kinds[kind], promptPreview].filter(Boolean).join(": ") || "(deleted)";
  return box("",
    isWhole ? box("text prompt", words) : longText(jobId, "prompt", "text prompt"),
    attachments && el("small", {}, `Attached: ${attachments.join(", ")}`));
}

/** @type {(verification: Verification) => HTMLElement} */
const evidence = ({ passed, command, output, changedChecks }) =>
  box("",
    el("details", { open: !passed },
      el("summary", {}, badge(passed ? "passed" : "failed"), " ", el("code", {}, command)),
      el("pre", { className: "call", tabIndex: 0 }, output || "It printed nothing.")),
    changedChecks && el("small", {}, `The agent has changed these tests and CI files: ${changedChecks.join(", ")}`));

/**
 * The jobs whose output is JSON, and how each is shown.
 * @type {Record<string, (output: any) => Child[]>}
 */
const outcomes = {
  push: ({ commit, branch, url, number, draft, hint }) => [
    box("", "Pushed ", el("code", {}, commit.slice(0, 10)), " to ", el("code", {}, branch), ". ",
      url && outsideLink(url, `${draft ? "Draft pull" : "Pull"} request #${number}`)),
    hint && notice(hint),
  ],
  apply: ({ directory, changedFiles, hint }) => [
    changedFiles?.length > 0 && box("", `Changed in ${directory}: ${changedFiles.join(", ")}.`),
    hint && notice(hint),
  ],
  review: ({ summary, findings }) => [
    box("text", summary),
    ...findings.map((/** @type {Record<string, string>} */ { severity, file, line, title, detail }) =>
      box("", badge(severity), " ", el("strong", {}, title), " ", el("code", {}, line ? `${file}:${line}` : file), box("text", detail))),
  ],
};

/** @type {(job: Job, error: string) => HTMLElement} */
export function ending(job, error) {
  if (!job.killedByUser) return failure(error);
  const cause = job.stoppedBy ? `Stopped by ${job.stoppedBy}` : `Stopped: ${error.replace(/^killed: /, "")}`;
  return box("dim", `${cause}.`, job.turn ? " What it had done stays." : "");
}

/** Returns an element that shows what an agent says as it comes, and then the job's result. */
export function answer() {
  const said = markdown();
  const element = box("stack", said.element);

  /** @type {(job: Job, result: Result) => Child[]} */
  function outputOf({ kind = "" }, { jobId, output, rawError, nextOffset }) {
    if (nextOffset) return [longText(jobId, "output", "text")];
    if (!output) return [!rawError && box("dim", "The agent said nothing.")];
    if (!rawError && Object.hasOwn(outcomes, kind)) return outcomes[kind](JSON.parse(output));
    said.show(output);
    return [said.element];
  }

  /** @type {(job: Job, result: Result) => void} */
  function end(job, result) {
    const { verification, rawError, hint } = result;
    fill(element,
      ...outputOf(job, result), verification && evidence(verification), rawError && ending(job, rawError), hint && notice(hint));
  }
  return { element, showSoFar: said.show, end };
}
