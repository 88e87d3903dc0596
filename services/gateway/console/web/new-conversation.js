/** @import { Job, Page } from "./types.js" */
import { findConversation, Refusal, tool } from "./api.js";
import { messageDraft } from "./composer.js";
import { button, checkbox, field, pressOnCtrlEnter, select, valuesOf } from "./controls.js";
import { box, el, fill, notice, route, view } from "./dom.js";
import { draftOf, keepIn } from "./drafts.js";
import { messageForm } from "./message-form.js";
import { finished, noEvents, persist, watchJob } from "./poll.js";

/** @type {(addresses: string, ref: string) => object} a space may also lie inside an address, so it separates only where another begins */
function sourceOf(addresses, ref) {
  const urls = addresses.trim().split(/[\s,]+(?=\w+:\/\/|[\w.-]+@)/);
  return urls.length > 1 ? { repos: urls.map((url) => ({ url, ref })) } : { repo: addresses, ref };
}

/**
 * Returns a job once its turn has begun. Only a worker can tell whether the repository and the agent are usable.
 * @type {(jobId: string, signal: AbortSignal, place: HTMLElement) => Promise<Job>}
 */
async function begun(jobId, signal, place) {
  const activity = el("span", { className: "grow" });
  const showActivity = view(activity, (/** @type {string} */ text) => [`Beginning the conversation: ${text}…`]);
  fill(place, notice(box("row", activity, button("Stop", "danger", () => tool("kill_job", { job_id: jobId })))));
  /** @type {Job | undefined} */
  let job;
  let problem = "";
  await watchJob(jobId, noEvents, signal, (update) => {
    job = update.job;
    problem = update.result?.rawError ?? "";
    showActivity(job.activity ?? "starting");
    return (job.turn || job.attempts) && finished;
  });
  signal.throwIfAborted();
  if (job?.turn || job?.attempts) return job;
  throw new Refusal(job?.killedByUser ? "It was stopped before it began." : problem);
}

/** @param {Page} page */
export function newConversationPage(page) {
  const { root, query, signal, me } = page;
  const source = query.has("fork_from") && { from: query.get("fork_from") ?? "", agent: query.get("fork_agent") ?? "" };
  const draft = draftOf(me, "new", query.toString());
  const agents = me.agents.map(({ name }) => name);
  const message = messageForm(page, draft, async (jobId) => {
    const job = await begun(jobId, signal, message.status);
    return () => goTo(job);
  });

  /** @param {Job} job */
  function goTo({ jobId, provider, contextId = "", attempts }) {
    const { text, interactive, verify, model, max_cost_usd } = draft.read();
    if (attempts) {
      location.hash = route("job", { id: jobId });
      return;
    }
    messageDraft(page, { agent: provider, context_id: contextId }).update({ text, interactive, verify, model, max_cost_usd });
    draft.update({ text: "", context_id: "" });
    location.hash = route("conversation", { agent: provider, id: contextId });
  }

  /** @type {(agent: string) => object} */
  function workspaceFor(agent) {
    const { repo, ref } = valuesOf(message.form);
    if (!source) return sourceOf(repo, ref);
    const turn = Number(query.get("fork_turn")) || undefined;
    return { fork_from: source.from, fork_turn: turn, fork_agent: source.agent, fork_history: agent !== source.agent };
  }

  async function begin() {
    const values = valuesOf(message.form);
    const { agent, judge } = values;
    const name = values.context_id.trim();
    const args = { ...message.turnArguments(), ...workspaceFor(agent) };
    const rivals = agents.filter((rival) => values[`rival-${rival}`]);
    if (rivals.length) return message.send("best_of", async () => ({ ...args, agents: [agent, ...rivals], judge }));
    return message.send("send_message", async () => {
      if (name && (await persist(signal, () => findConversation({ context_id: name, agent, caller: "" })))) {
        throw new Refusal(`You have a conversation named ${name} with ${agent} already. Choose another name, or go on in that one.`);
      }
      return { ...args, agent, context_id: name };
    });
  }

  const send = button("Send", "primary", begin);
  const firstChoice = source ? source.agent : (me.agents.find(({ ready }) => ready)?.name ?? "");
  message.text.rows = 6;
  fill(message.form,
    box("row",
      field("Agent", select("agent", firstChoice, agents.map((name) => [name]))),
      field("Name (optional)", el("input", { name: "context_id" })),
      !source && box("grow", field("Repositories (optional)", el("input", { name: "repo", placeholder: "https://… (or several)" }))),
      !source && field("Branch (optional)", el("input", { name: "ref" }))),
    field("Message", message.text),
    message.files,
    box("row", ...message.options),
    el("details", { open: agents.some((name) => draft.read()[`rival-${name}`]) }, el("summary", {}, "Let other attempts compete"),
      box("row", ...agents.map((name) => checkbox(`Also ${name}`, `rival-${name}`)),
        field("Judge", select("judge", "", [["", "the smallest diff"], ...agents.map((name) => [name])])))),
    message.status,
    box("row", ...message.choices, el("small", { className: "grow shortcut" }, "Ctrl+Enter sends"), send));
  pressOnCtrlEnter(message.text, send);
  keepIn(message.form, draft, signal);
  fill(root, el("h1", {}, source ? `Fork ${source.from}` : "New conversation"),
    source && box("dim", "The fork gets the files and the history. Another agent gets an account of that history."),
    message.form);
  return message.resume();
}
