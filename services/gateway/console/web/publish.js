/** @import { Address, Conversation, Page } from "./types.js" */
import { findConversation, Refusal, tool } from "./api.js";
import { button, checkbox, field, select, valuesOf } from "./controls.js";
import { box, el, fill } from "./dom.js";
import { draftOf, keepIn } from "./drafts.js";

/**
 * Makes the form that pushes a conversation's changes, and opens their pull request. The outcome shows among the turns.
 * @param {Page} page
 * @param {Address} address
 * @param {Conversation} conversation
 * @param {() => void} onDone
 */
export function publishForm({ me, signal }, address, { sources = [], published, title = "" }, onDone) {
  const { agent, context_id } = address;
  const draft = draftOf(me, "publish", agent, context_id);
  const form = el("form", { className: "stack" });
  const problem = box("stack");
  const isBegun = Boolean(draft.read().title || draft.read().body);
  const element = el("details", { open: isBegun }, el("summary", {}, "Push, or open a pull request"), form);
  const suggestedBranch = published?.branch ?? context_id.replace(/[^\w-]+/g, "-").slice(0, 40);

  /** @type {(name: string, argumentsOf: (values: Record<string, string>) => object) => Promise<void>} */
  async function publish(name, argumentsOf) {
    if (!form.reportValidity()) return;
    if ((await findConversation(address))?.jobs) throw new Refusal("The conversation is at work. Wait until it has ended, or stop it.");
    const values = valuesOf(form);
    fill(problem);
    setTimeout(onDone, 300); // so that the job shows while it runs
    await tool(name, { agent, context_id, branch: values.branch, repo: values.repo, ...argumentsOf(values) });
    draft.update(name === "push_branch" ? { title: "" } : { title: "", body: "", follow: false });
    element.open = false;
    onDone();
  }
  const push = button("Push only", "", () => publish("push_branch", ({ title }) => ({ message: title })), problem);
  const open = button("Open the pull request", "primary", () => publish("open_pull_request", ({ title, body, base, isDraft, follow }) =>
    ({ title, body, base, draft: Boolean(isDraft), follow: follow ? true : undefined })), problem);

  form.onsubmit = (event) => event.preventDefault();
  fill(form,
    sources.length > 1 &&
      field("Repository", select("repo", "", [["", "the one that has changed"], ...sources.map(({ path = "" }) => [path])])),
    box("row",
      field("Branch", el("input", { name: "branch", required: true, defaultValue: suggestedBranch })),
      field("Into (optional)", el("input", { name: "base" }))),
    field("Title, and the commit's message", el("input", { name: "title", required: true, defaultValue: title.slice(0, 72) })),
    field("Description (optional)", el("textarea", { name: "body", rows: 3 })),
    box("row", checkbox("As a draft", "isDraft"), checkbox("Follow up on checks and reviews", "follow")),
    problem,
    box("row", open, push));
  keepIn(form, draft, signal);
  return element;
}
