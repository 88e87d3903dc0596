/** @import { Overview } from "./types.js" */
import { Refusal, tool } from "./api.js";
import { box, el, failure, field, fill, select } from "./dom.js";

const randomName = () => [...crypto.getRandomValues(new Uint32Array(2))].map((part) => part.toString(36)).join("");

/** @param {string} addresses a space may also lie inside one, so it separates only where another begins */
function sourceOf(addresses) {
  const urls = addresses.trim().split(/[\s,]+(?=\w+:\/\/|[\w.-]+@)/);
  return urls.length > 1 ? { repos: urls.map((url) => ({ url })) } : { repo: addresses };
}

/**
 * Makes the box for a message. Without an address, it begins a conversation.
 * @param {Overview} me
 * @param {{context_id: string, agent: string} | undefined} address
 * @param {(agent: string, contextId: string) => void} onSent
 */
export function composer(me, address, onSent) {
  const text = el("textarea", { name: "text", rows: address ? 3 : 6, required: true });
  const send = el("button", { className: "primary" }, "Send");
  const problem = box("stack");
  const form = el("form", { className: "card stack" },
    !address && box("row",
      field("Agent", select("agent", me.agents.find(({ ready }) => ready)?.name ?? "", me.agents.map(({ name }) => [name]))),
      field("Name (optional)", el("input", { name: "context_id" })),
      field("Repositories (optional)", el("input", { name: "repo", placeholder: "https://… (several, with spaces between)" }))),
    field("Message", text),
    problem,
    box("row",
      field("Permission", select("permission", "", [["", "default"], ["read"], ["edit"], ["full"]])),
      el("small", { className: "grow" }, "Ctrl+Enter sends"),
      send));
  // The request ID changes only when the form is edited, so sending again after a failure cannot run the message twice.
  let requestId = randomName();
  form.oninput = () => (requestId = randomName());
  text.onkeydown = (event) => {
    if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) send.click();
  };
  form.onsubmit = async (event) => {
    event.preventDefault();
    send.disabled = true;
    const { repo = "", ...fields } = Object.fromEntries(new FormData(form));
    /** @type {Record<string, unknown>} */
    const args = { ...fields, ...sourceOf(String(repo)), ...address, text: text.value, request_id: requestId, wait_s: 0 };
    try {
      const { jobId, contextId, rawError } = await tool("send_message", args);
      if (!jobId) throw new Refusal(rawError);
      text.value = "";
      fill(problem);
      onSent(String(args.agent), contextId);
    } catch (cause) {
      fill(problem, failure(cause));
    }
    send.disabled = false;
  };
  return form;
}
