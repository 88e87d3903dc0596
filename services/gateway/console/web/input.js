/** @import { Input, Job, Page } from "./types.js" */
/** @import { Draft } from "./drafts.js" */
import { tool } from "./api.js";
import { attachments, encode } from "./attachments.js";
import { button, field, pressOnCtrlEnter } from "./controls.js";
import { box, el, fill, notice } from "./dom.js";
import { draftOf, keepIn, removeSent } from "./drafts.js";

/** A click that was meant for the last form must not allow the call in the next. */
const allowDelayMs = 600;

/** @type {(input: Input) => HTMLElement[]} */
function describe({ kind, text, tool, permission }) {
  if (kind === "question") return [el("strong", { className: "text" }, text)];
  const where = permission === "full" ? "outside any sandbox" : "with the permission edit";
  return [el("strong", {}, `Allow this one call (${tool}) ${where}?`), el("pre", { className: "call asked", tabIndex: 0 }, text)];
}

/** @type {(jobId: string, input: Input, draft: Draft, signal: AbortSignal) => {element: HTMLElement, sent: () => Promise<unknown>}} */
function inputForm(jobId, input, draft, signal) {
  const form = el("form", { className: "stack input" });
  const words = el("textarea", { name: "answer", rows: 2 });
  const files = attachments(form, draft);
  const problem = box("stack");
  /** @type {Promise<unknown>} */
  let sending = Promise.resolve();

  /** @param {{answer?: string, allow?: boolean}} reply */
  async function deliver(reply) {
    const answer = words.value;
    const attached = files.files();
    const args = { job_id: jobId, input_id: input.id, answer, attachments: await encode(attached), wait_s: 0 };
    await tool("answer_job_in_person", { ...args, ...reply });
    removeSent(words, answer, draft);
    files.remove(attached);
  }
  /** @type {(text: string, className: string, reply: () => {answer?: string, allow?: boolean}) => HTMLButtonElement} */
  const replyButton = (text, className, reply) => button(text, className, () => (sending = deliver(reply())), problem);

  const isQuestion = input.kind === "question";
  const main = isQuestion ? replyButton("Answer", "primary", () => ({})) : replyButton("Allow", "primary", () => ({ allow: true }));
  if (isQuestion) {
    pressOnCtrlEnter(words, main);
  } else {
    main.disabled = true;
    setTimeout(() => (main.disabled = false), allowDelayMs);
  }
  /** @param {string} option */
  const choose = (option) => replyButton(option, "option", () => ({ answer: `${option}\n\n${words.value}`.trim() }));
  fill(form, ...describe(input),
    input.options && box("row", ...input.options.map(choose)),
    field(isQuestion ? "Your answer" : "Words for the agent (optional)", words),
    files.element,
    problem,
    box("row", main, replyButton(isQuestion ? "Leave it to the agent" : "Refuse", "", () => ({ allow: false }))));
  keepIn(form, draft, signal);
  return { element: form, sent: () => sending.catch(() => {}) };
}

/**
 * Returns an element that has the form for whatever a job waits for. Another caller's job gets none.
 * An answer that was typed for an earlier question stays in view until it is dismissed.
 * @type {(page: Page, jobId: string) => {element: HTMLElement, show: (job: Job) => void}}
 */
export function inputPlace({ me, signal }, jobId) {
  const element = box("stack");
  const draft = draftOf(me, "answer", jobId);
  /** @type {ReturnType<typeof inputForm> | undefined} */
  let form;
  /** @type {string | undefined | null} */
  let shownId = null;

  function draw() {
    const { late } = draft.read();
    const dismiss = () => {
      draft.update({ late: "" });
      draw();
    };
    const lateNotice = late && notice(box("text", `The job no longer waits for this answer, which was not sent:\n${late}`),
      button("Dismiss", "link", dismiss));
    fill(element, lateNotice, form?.element);
  }

  /** @param {Job} job */
  async function show(job) {
    const input = job.callerId ? undefined : job.input;
    if (input?.id === shownId) return;
    shownId = input?.id;
    await form?.sent();
    if (input?.id !== shownId) return;
    const { answer, late, inputId } = draft.read();
    if (inputId !== input?.id) {
      draft.update({ inputId: input?.id, answer: "", attached: "", late: [late, answer].filter(Boolean).join("\n\n") });
    }
    form = input && inputForm(jobId, input, draft, signal);
    draw();
  }
  return { element, show };
}
