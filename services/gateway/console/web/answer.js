/** @import { Job, JobEvent, Result, Verification } from "./types.js" */
import { badge, box, el, failure, fill } from "./dom.js";
import { markdown } from "./markdown.js";
import { paged } from "./pages.js";

const previewChars = 200;

/**
 * Plainer texts for the errors that do not explain themselves.
 * @type {Record<string, string>}
 */
const remedies = {
  timeout: "The turn ran out of time. Ask the agent to go on, or give it a longer timeout_s.",
  "killed: killed by user with SIGTERM": "It was stopped. What it had done stays.",
};

/** @type {(job: Job) => HTMLElement} */
export function prompt({ jobId, promptPreview = "", attachments }) {
  const place = el("div", { className: "text prompt", tabIndex: 0 });
  const isWhole = promptPreview.length < previewChars;
  const text = isWhole ? fill(place, promptPreview || "(deleted)") : paged("read_job", { job_id: jobId, part: "prompt" }, place);
  return attachments ? box("", text, el("small", {}, `Attached: ${attachments.join(", ")}`)) : text;
}

/** @type {(verification: Verification) => HTMLElement} */
const evidence = ({ passed, command, output, changedChecks }) =>
  el("details", { open: !passed },
    el("summary", {}, badge(passed ? "passed" : "failed"), " ", el("code", {}, command)),
    el("pre", { className: "call", tabIndex: 0 }, output || "It printed nothing."),
    changedChecks && el("small", {}, `Changed tests and CI files: ${changedChecks.join(", ")}`));

/** Returns an element that shows what an agent says as it comes, and then its answer. */
export function answer() {
  const { element: text, show } = markdown();
  const exchange = box("stack");
  const element = box("stack", exchange, text);
  let said = "";
  /** @type {(className: string, words: string) => void} puts them after what the agent has said so far */
  function interject(className, words) {
    if (said.trim()) exchange.append(box("text", said.trim()));
    said = "";
    exchange.append(box(className, words));
  }
  return {
    element,
    /** @param {JobEvent[]} events */
    add(events) {
      for (const { kind, text = "" } of events) {
        if (kind === "text") said += text;
        else if (["tool_call", "resumed"].includes(kind) && said && !said.endsWith("\n\n")) said += "\n\n";
        if (kind === "input") interject("dim excerpt", `Asked: ${text}`);
        if (kind === "message") interject("text prompt", `You: ${text}`);
      }
      show(said);
    },
    /** @param {Result} result */
    end({ jobId, output, rawError, hint, nextOffset, verification }) {
      show(nextOffset ? "" : output);
      fill(element, exchange,
        nextOffset ? paged("read_job", { job_id: jobId }, el("div", { className: "text", tabIndex: 0 })) : output && text,
        !output && !rawError && box("dim", "The agent said nothing."),
        verification && evidence(verification),
        rawError && failure(remedies[rawError] ?? rawError),
        !nextOffset && hint && box("notice", hint));
    },
  };
}
