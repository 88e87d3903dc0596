/** @import { Address, Job, Page } from "./types.js" */
import { button, field, pressOnCtrlEnter } from "./controls.js";
import { box, el, fill } from "./dom.js";
import { draftOf, keepIn } from "./drafts.js";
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
  const message = messageForm(page, draft, async () => onSent);
  let runningJob = "";
  const send = button("Send", "primary", () => message.send("send_message", async () => {
    const args = { ...message.turnArguments(), agent: address.agent, context_id: address.context_id };
    await check();
    return args;
  }));
  const steer = button("Steer this turn", "", () => message.send("steer_job", async () => ({ job_id: runningJob })));
  fill(message.form,
    field("Message", message.text),
    message.files,
    el("details", {}, el("summary", {}, "Options"), box("row", ...message.options)),
    message.status,
    box("row", ...message.choices, el("small", { className: "grow shortcut" }, "Ctrl+Enter sends"), steer, send));
  pressOnCtrlEnter(message.text, send);
  keepIn(message.form, draft, page.signal);
  message.resume();

  /** @param {Job[]} jobs the conversation's, oldest first */
  function show(jobs) {
    const turns = jobs.filter(({ kind }) => !kind);
    runningJob = turns.find(({ completedAt }) => !completedAt)?.jobId ?? "";
    steer.hidden = !runningJob;
    fill(send, runningJob ? "Send as next turn" : "Send");
    // A conversation keeps the permission of its last turn, until the user chooses another.
    const last = turns.at(-1)?.permission ?? "";
    if (draft.read().permission === last) draft.update({ permission: undefined });
    if (last) message.permission.querySelector("[value='']")?.remove();
    if (last && !draft.read().permission) message.permission.value = last;
  }

  /** @param {string} text */
  function reuse(text) {
    message.text.value = `${text}\n\n${message.text.value}`.trim();
    draft.update({ text: message.text.value });
    message.text.focus();
  }
  return { element: message.form, show, reuse };
}
