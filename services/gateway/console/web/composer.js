/** @import { Overview } from "./types.js" */
import { Refusal, tool } from "./api.js";
import { attachments } from "./attachments.js";
import { box, button, el, failure, field, fill, select } from "./dom.js";

const randomName = () => [...crypto.getRandomValues(new Uint32Array(2))].map((part) => part.toString(36)).join("");

/** @param {string} addresses a space may also lie inside one, so it separates only where another begins */
function sourceOf(addresses) {
  const urls = addresses.trim().split(/[\s,]+(?=\w+:\/\/|[\w.-]+@)/);
  return urls.length > 1 ? { repos: urls.map((url) => ({ url })) } : { repo: addresses };
}

/**
 * Makes the box for a message. Without an address, it begins a conversation. While a job runs, the message can steer that.
 * @param {Overview} me
 * @param {{context_id: string, agent: string} | undefined} address
 * @param {(agent: string, contextId: string) => void} onSent
 */
export function composer(me, address, onSent) {
  const text = el("textarea", { name: "text", rows: address ? 3 : 6, required: true });
  const send = el("button", { className: "primary" }, "Send");
  const problem = box("stack");
  const form = el("form", { className: "card stack" });
  const files = attachments(form);
  const mayAsk = el("input", { type: "checkbox", name: "interactive" });
  let runningJob = "";
  const steered = el("small", { role: "status" });
  const steer = Object.assign(button("Steer this turn", "", steerJob), { hidden: true });
  fill(form,
    !address && box("row",
      field("Agent", select("agent", me.agents.find(({ ready }) => ready)?.name ?? "", me.agents.map(({ name }) => [name]))),
      field("Name (optional)", el("input", { name: "context_id" })),
      field("Repositories (optional)", el("input", { name: "repo", placeholder: "https://… (several, with spaces between)" }))),
    field("Message", text),
    files.element,
    problem,
    box("row",
      field("Permission", select("permission", "", [["", "default"], ["read"], ["edit"], ["full"]])),
      el("label", { className: "check" }, mayAsk, "May ask me"),
      el("small", { className: "grow" }, "Ctrl+Enter sends"),
      steer,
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
      Object.assign(args, { interactive: mayAsk.checked, attachments: await files.read() });
      const { jobId, contextId, rawError } = await tool("send_message", args);
      if (!jobId) throw new Refusal(rawError);
      clear();
      onSent(String(args.agent), contextId);
    } catch (cause) {
      fill(problem, failure(cause));
    }
    send.disabled = false;
  };

  function clear() {
    text.value = "";
    files.clear();
    fill(problem);
  }

  async function steerJob() {
    if (!text.reportValidity()) return;
    const args = { job_id: runningJob, text: text.value, request_id: requestId, attachments: await files.read() };
    const { hint } = await tool("steer_job", args);
    clear();
    fill(problem, fill(steered, hint ?? "The agent gets that before its next step."));
  }

  /** @param {string} jobId is empty if no job runs */
  function setRunning(jobId) {
    if (jobId !== runningJob) steered.remove();
    runningJob = jobId;
    steer.hidden = !jobId;
    send.textContent = jobId ? "Send as next turn" : "Send";
  }
  return { element: form, setRunning };
}
