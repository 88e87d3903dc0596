/** @import { Page } from "./types.js" */
/** @import { Draft } from "./drafts.js" */
import { attachments } from "./attachments.js";
import { checkbox, field, select, valuesOf } from "./controls.js";
import { box, el } from "./dom.js";
import { removeSent } from "./drafts.js";
import { sender } from "./sender.js";

const permissions = ["read", "edit", "full"];

/**
 * Makes the parts that every form for a message has. Call `resume` once the form has been filled from its draft.
 * @param {Page} page
 * @param {Draft} draft
 * @param {{confirm?: (jobId: string) => Promise<unknown>, onSent: (wasAway: boolean) => void}} hooks as for `sender`
 */
export function messageForm({ me, signal }, draft, { confirm = async () => {}, onSent }) {
  const form = el("form", { className: "card stack" });
  const text = el("textarea", { name: "text", rows: 3, required: true });
  const attached = attachments(form, draft);
  const status = box("stack");
  const allowed = permissions.slice(0, permissions.indexOf(me.ceiling) + 1);
  const permission = select("permission", "", [["", "default"], ...allowed.map((name) => [name])]);
  form.onsubmit = (event) => event.preventDefault();
  const sending = sender({
    signal,
    draft,
    status,
    confirm,
    current: () => ({ text: text.value, files: attached.files() }),
    onSent(message, wasAway) {
      removeSent(text, message.text, draft);
      attached.remove(message.files);
      onSent(wasAway);
    },
  });

  /** @type {typeof sending.send} */
  const send = async (...args) => (form.reportValidity() ? sending.send(...args) : undefined);

  /** Returns the arguments that the fields of `options` and `choices` stand for. */
  function turnArguments() {
    const { permission, interactive, model, verify, max_cost_usd } = valuesOf(form);
    return { permission, interactive: Boolean(interactive), model, verify, max_cost_usd: Number(max_cost_usd) || undefined, wait_s: 0 };
  }

  /** @param {string | undefined} last a conversation keeps the permission of its last turn, until the user chooses another */
  function keepPermission(last) {
    if (!last) return;
    if (draft.read().permission === last) draft.update({ permission: undefined });
    permission.querySelector("[value='']")?.remove();
    if (!draft.read().permission) permission.value = allowed.includes(last) ? last : me.ceiling;
  }

  const options = [
    field("Check with (a command)", el("input", { name: "verify", placeholder: "make test" })),
    field("Model", el("input", { name: "model" })),
    field("Most dollars a turn", el("input", { name: "max_cost_usd", type: "number", min: "0.000001", step: "any" })),
  ];
  const choices = [field("Permission", permission), checkbox("May ask me", "interactive")];
  return { form, text, files: attached.element, status, options, choices, turnArguments, keepPermission, send, resume: sending.resume };
}
