/** @import { JobEvent, Update } from "./types.js" */
/** @import { Child } from "./dom.js" */
import { button } from "./controls.js";
import { badge, box, el, fill } from "./dom.js";
import { duration } from "./format.js";

const pageSize = 200;

/** @type {Record<string, string>} */
const titles = { cut: "Later events were too many to keep", resumed: "Resumed:", retry: "Trying again:", input: "Asked:", message: "You:" };

/** @typedef {JobEvent & {endMs?: number, isRefused?: boolean, row?: HTMLElement}} Step a call with its result, or another event */

/** @type {(step: Step) => Child[]} */
function drawCall({ atMs, endMs, tool, text, output, exitCode, failed, isRefused }) {
  const outcome = isRefused ? "refused" : failed && "failed";
  const line = [
    el("span", { className: "grow" }, el("strong", {}, tool), " ", el("code", {}, text)),
    outcome && badge(outcome),
    endMs !== undefined && el("small", {}, duration(endMs - atMs)),
  ];
  const printed = exitCode ? `${output ?? ""}\n(exit code ${exitCode})`.trim() : output;
  if (!printed) return [box("line", ...line)];
  return [el("details", {},
    el("summary", { className: "line" }, ...line), el("pre", { className: "call", tabIndex: 0 }, printed))];
}

/** @type {(step: Step) => HTMLElement} */
function drawStep(step) {
  const { kind, text = "" } = step;
  if (kind === "text") return el("li", { className: "text" }, text.trim());
  if (!Object.hasOwn(titles, kind)) return el("li", {}, ...drawCall(step));
  return el("li", { className: kind === "message" ? "text prompt" : "text dim" }, `${titles[kind]} ${text}`);
}

/** Returns a list of what happens in a turn, in order. Only its end is drawn, until more is asked for. */
export function stepList() {
  /** @type {JobEvent[]} */
  let events = [];
  /** @type {Step[]} */
  let steps = [];
  /** @type {Map<string | undefined, Step>} */
  const calls = new Map();
  let count = pageSize;
  let answer = "";
  const list = el("ol", { className: "steps" });
  const earlier = button("Show earlier steps", "link", () => {
    count += pageSize;
    draw();
  });

  /** @param {JobEvent} event */
  function take(event) {
    const last = steps.at(-1);
    const call = event.callId ? calls.get(event.callId) : undefined;
    const { kind, failed, output, exitCode, atMs } = event;
    if (kind === "text" && last?.kind === "text") Object.assign(last, { text: `${last.text}${event.text ?? ""}`, row: undefined });
    else if (kind === "tool_result") Object.assign(call ?? {}, { failed, output, exitCode, endMs: atMs, row: undefined });
    else if (kind === "denial" && call) Object.assign(call, { isRefused: true, row: undefined });
    else if (["text", "tool_call", "denial", ...Object.keys(titles)].includes(kind)) {
      const step = { text: "", ...event, isRefused: kind === "denial" };
      steps.push(step);
      if (kind === "tool_call") calls.set(event.callId, step);
    }
  }

  /** Returns what the agent has said since its last step, which is shown as its answer so far. */
  const lastWords = () => (steps.at(-1)?.kind === "text" ? (steps.at(-1)?.text ?? "") : "");

  function draw() {
    const isListed = (/** @type {Step} */ step) => step.kind !== "text" || (step !== steps.at(-1) && step.text?.trim() !== answer);
    const listed = steps.filter(isListed);
    earlier.hidden = listed.length <= count;
    fill(list, ...listed.slice(-count).map((step) => (step.row ??= drawStep(step))));
  }

  /** @param {Update} update */
  function add({ events: fresh = [], next, result }) {
    const kept = next - fresh.length;
    if (kept < events.length) { // a crash has lost the events after the last saved step
      events = events.slice(0, kept);
      steps = [];
      calls.clear();
      events.forEach(take);
    }
    events.push(...fresh);
    fresh.forEach(take);
    answer = result?.output.trim() ?? "";
    draw();
  }
  return { element: box("", earlier, list), add, lastWords, countCalls: () => calls.size, isEmpty: () => !list.hasChildNodes() };
}
