/** @import { Address, Job, Page } from "./types.js" */
import { button, field, pressOnCtrlEnter } from "./controls.js";
import { box, el, fill } from "./dom.js";
import { draftOf, joinTexts, keepIn } from "./drafts.js";
import { messageForm } from "./message-form.js";

/** @type {(page: Page, address: {agent: string, context_id: string}) => import("./drafts.js").Draft} */
export const messageDraft = ({ me }, { agent, context_id }) => draftOf(me, "message", agent, context_id);

/**
 * Makes the box for a conversation's next message. While a job runs, the message can steer that.
 * @param {Page} page
 * @param {Address} address
 * @param {{check: () => Promise<void>, onSent: () => void}} conversation `check` throws if it is no longer the one that is shown
 */
export function composer(page, address, { check, onSent }) {
  const draft = messageDraft(page, address);
  const message = messageForm(page, draft, { onSent });
  const { agent, context_id } = address;
  let runningJob = "";
  const send = button("Send", "primary", () => message.send("send_message", { ...message.turnArguments(), agent, context_id }, check));
  const steer = button("Steer this turn", "", () => message.send("steer_job", { job_id: runningJob }));
  const optionsInUse = el("summary");
  fill(message.form,
    field("Message", message.text),
    message.files,
    el("details", {}, optionsInUse, box("row", ...message.options)),
    message.status,
    box("row", ...message.choices, el("small", { className: "grow shortcut" }, "Ctrl+Enter sends"), steer, send));
  pressOnCtrlEnter(message.text, send);
  keepIn(message.form, draft, page.signal);
  message.resume();

  // An option applies to every turn, so it shows even while its field is folded away.
  function showOptions() {
    const { verify, model, max_cost_usd } = message.turnArguments();
    const inUse = [verify && `check with ${verify}`, model, max_cost_usd && `at most $${max_cost_usd}`].filter(Boolean);
    optionsInUse.textContent = inUse.length ? `Options: ${inUse.join(", ")}` : "Options";
  }
  message.form.addEventListener("input", showOptions);

  /** @param {Job[]} jobs the conversation's, oldest first */
  function show(jobs) {
    const turns = jobs.filter(({ kind }) => !kind);
    runningJob = turns.find(({ completedAt }) => !completedAt)?.jobId ?? "";
    steer.hidden = !runningJob;
    fill(send, runningJob ? "Send as next turn" : "Send");
    message.keepPermission(turns.at(-1)?.permission);
    showOptions();
  }

  /** @param {string} text */
  function reuse(text) {
    message.text.value = joinTexts(text, message.text.value);
    draft.update({ text: message.text.value });
    message.text.focus();
  }
  return { element: message.form, show, reuse };
}
