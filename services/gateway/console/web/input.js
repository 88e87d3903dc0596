/** @import { Input, Job, Page } from "./types.js" */
/** @import { Draft } from "./drafts.js" */
import { patiently, tool } from "./api.js";
import { attachments, encode } from "./attachments.js";
import { button, field, pressOnCtrlEnter } from "./controls.js";
import { box, el, fill, notice } from "./dom.js";
import { draftOf, joinTexts, keepIn, removeSent } from "./drafts.js";
import { persist } from "./poll.js";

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
    const isLeftToAgent = input.kind === "question" && reply.allow === false; // any words would count as an answer
    const answer = isLeftToAgent ? "" : words.value;
    const attached = isLeftToAgent ? [] : files.files();
    const args = { job_id: jobId, input_id: input.id, answer, attachments: await encode(attached), wait_s: 0, ...reply };
    draft.update({ isInDoubt: true });
    try {
      await persist(signal, () => tool("answer_job_in_person", args, patiently())); // the same answer counts once
    } finally {
      if (!signal.aborted) draft.update({ isInDoubt: false });
    }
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
  const choose = (option) => replyButton(option, "option", () => ({ answer: joinTexts(option, words.value.trim()) }));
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
    const { late, isInDoubt } = draft.read();
    const dismiss = () => {
      draft.update({ late: "", isInDoubt: false });
      draw();
    };
    const fate = isInDoubt ? "may have arrived: see the turn's steps" : "was not sent";
    const lateNotice = late && notice(box("text", `The job no longer waits for this answer, which ${fate}:\n${late}`),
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
      draft.update({ inputId: input?.id, answer: "", attached: "", late: joinTexts(late, answer) });
    }
    form = input && inputForm(jobId, input, draft, signal);
    draw();
  }
  return { element, show };
}
