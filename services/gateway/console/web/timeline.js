/** @import { JobEvent } from "./types.js" */
import { badge, box, button, duration, el, empty, fill } from "./dom.js";

const pageSize = 200;

/** @type {Record<string, string>} */
const titles = { cut: "Later events were too many to keep", resumed: "Resumed", input: "Asked", message: "You" };

/** Returns an element, and a function that adds events to it. Only the last tool calls are drawn, until more are asked for. */
export function timeline() {
  /** @type {Map<unknown, JobEvent & {outcome?: string, endMs?: number}>} */
  const calls = new Map();
  const list = el("ol", { className: "timeline", tabIndex: 0 });
  const element = box("stack", empty("No tool calls."));
  let count = pageSize;
  const earlier = button("Show earlier", "link", () => {
    count += pageSize;
    draw();
  });

  function draw() {
    const atEnd = list.scrollTop + list.clientHeight >= list.scrollHeight - 4;
    fill(list, ...[...calls.values()].slice(-count).map(({ atMs, endMs, kind, tool, text, output, outcome }) =>
      el("li", {}, el("small", {}, duration(atMs)),
        el("span", {}, el("strong", {}, titles[kind] ?? tool ?? kind), " ", el("code", {}, text),
          output && el("details", { open: outcome !== undefined }, el("summary", {}, "Output"), el("pre", { className: "call" }, output))),
        outcome ? badge(outcome) : el("small", {}, endMs === undefined ? "" : duration(endMs - atMs)))));
    earlier.hidden = calls.size <= count;
    if (!list.isConnected) fill(element, earlier, list);
    if (atEnd) list.scrollTop = list.scrollHeight;
  }

  /** @param {JobEvent[]} events */
  function add(events) {
    const steps = events.filter(({ kind }) => !["text", "thought", "usage"].includes(kind));
    for (const event of steps) {
      const id = event.callId ?? calls.size;
      const call = calls.get(id) ?? event;
      if (event.kind === "denial") Object.assign(call, { outcome: "refused" });
      const outcome = event.failed ? "failed" : undefined;
      const output = event.exitCode ? `${event.output ?? ""}\n(exit code ${event.exitCode})`.trim() : event.output;
      calls.set(id, event.kind === "tool_result" ? { outcome, ...call, output, endMs: event.atMs } : call);
    }
    if (steps.length) draw();
  }
  return { element, add };
}
