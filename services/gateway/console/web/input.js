/** @import { Input, Job } from "./types.js" */
import { tool } from "./api.js";
import { attachments } from "./attachments.js";
import { box, button, el, field, fill } from "./dom.js";

/** A click that was meant for the last form must not allow the call in the next. */
const allowDelayMs = 600;

/** @type {(input: Input) => HTMLElement[]} */
function describe({ kind, text, tool, permission }) {
  if (kind === "question") return [el("strong", { className: "text" }, text)];
  const where = permission === "full" ? "outside any sandbox" : "with the permission edit";
  return [el("strong", {}, `Allow this one call (${tool}) ${where}?`), el("pre", { className: "call", tabIndex: 0 }, text)];
}

/** @type {(job: Job, input: Input) => {element: HTMLFormElement, unsent: () => string}} */
function inputForm({ jobId }, input) {
  const form = el("form", { className: "stack input" });
  const words = el("textarea", { name: "answer", rows: 2 });
  const files = attachments(form);
  let isSent = false;
  /** @param {{answer?: string, allow?: boolean}} reply */
  async function send(reply) {
    isSent = true;
    try {
      const args = { job_id: jobId, input_id: input.id, answer: words.value, attachments: await files.read(), wait_s: 0 };
      await tool("answer_job_in_person", { ...args, ...reply });
    } catch (cause) {
      isSent = false;
      throw cause;
    }
  }

  const isQuestion = input.kind === "question";
  const main = button(isQuestion ? "Answer" : "Allow", "primary", () => send(isQuestion ? {} : { allow: true }));
  if (isQuestion) {
    words.onkeydown = (event) => {
      if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) main.click();
    };
  } else {
    main.disabled = true;
    setTimeout(() => (main.disabled = false), allowDelayMs);
  }
  const choose = (/** @type {string} */ option) => button(option, "option", () => send({ answer: `${option}\n\n${words.value}`.trim() }));
  fill(form, ...describe(input),
    input.options && box("row", ...input.options.map(choose)),
    field(isQuestion ? "Your answer" : "Words for the agent (optional)", words),
    files.element,
    box("row", main, button(isQuestion ? "Leave it to the agent" : "Refuse", "", () => send({ allow: false }))));
  return { element: form, unsent: () => (isSent ? "" : words.value) };
}

/** Returns an element that has the form for whatever a job waits for. Another caller's job gets none. */
export function inputPlace() {
  const element = box("stack");
  /** @type {ReturnType<typeof inputForm> | undefined} */
  let form;
  /** @type {string | undefined} */
  let shownId;
  /** @param {Job} job */
  function show(job) {
    const input = job.callerId ? undefined : job.input;
    if (input?.id === shownId) return;
    shownId = input?.id;
    const unsent = form?.unsent();
    if (unsent) form?.element.replaceWith(box("notice text", `The job no longer waits for this answer, which was not sent:\n${unsent}`));
    else form?.element.remove();
    form = input && inputForm(job, input);
    if (form) element.append(form.element);
  }
  return { element, show };
}
