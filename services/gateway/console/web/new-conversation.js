/** @import { Job, Page } from "./types.js" */
import { findConversation, listJobs, Refusal, statusOf, tool } from "./api.js";
import { messageDraft } from "./composer.js";
import { button, checkbox, field, pressOnCtrlEnter, select, valuesOf } from "./controls.js";
import { box, el, fill, notice, route } from "./dom.js";
import { draftOf, joinTexts, keepIn } from "./drafts.js";
import { messageForm } from "./message-form.js";
import { finished, persist, poll } from "./poll.js";

/** @type {(addresses: string, ref: string) => object} a space may also lie inside an address, so it separates only where another begins */
function sourceOf(addresses, ref) {
  const urls = addresses.trim().split(/[\s,]+(?=\w+:\/\/|[\w.-]+@)/);
  return urls.length > 1 ? { repos: urls.map((url) => ({ url, ref })) } : { repo: addresses, ref };
}

/**
 * Returns a job once its turn has begun, or that of one of its attempts. Only a worker can tell whether the repository is usable.
 * @type {(jobId: string, signal: AbortSignal, place: HTMLElement) => Promise<Job>}
 */
async function begun(jobId, signal, place) {
  const activity = el("span", { className: "grow" }, "Beginning…");
  fill(place, notice(box("row", activity, button("Stop", "danger", () => tool("kill_job", { job_id: jobId })))));
  await poll(signal, 200, async () => {
    const job = await statusOf(jobId);
    const turns = job.attempts ? await Promise.all(job.attempts.map(statusOf)) : [job];
    if (turns.some(({ turn }) => turn)) return finished;
    if (job.completedAt) throw new Refusal(job.killedByUser ? "It was stopped before it began." : turns[0].error);
    activity.textContent = `Beginning: ${turns[0].activity ?? "starting"}…`;
  }).done;
  return persist(signal, () => statusOf(jobId));
}

/**
 * Looks up the conversation that a page's address names as the one to fork, if any.
 * @param {Page} page
 */
async function forkSource({ query, signal }) {
  const address = { context_id: query.get("fork_from") ?? "", agent: query.get("fork_agent") ?? "", caller: "" };
  if (!address.context_id) return undefined;
  const [conversation, { jobs }] = await persist(signal, () => Promise.all([findConversation(address), listJobs(address)]));
  const files = conversation?.directory
    ? `The fork works in the same folder, ${conversation.directory}, whose files are neither copied nor rewound.`
    : "The fork gets a copy of the files.";
  return {
    ...address,
    turn: Number(query.get("fork_turn")) || undefined,
    permission: jobs.find(({ kind }) => !kind)?.permission,
    explanation: `${files} The same agent keeps its history, and another gets an account of it.`,
  };
}

/** @param {Page} page */
export async function newConversationPage(page) {
  const { root, query, signal, me } = page;
  const source = await forkSource(page);
  const draft = draftOf(me, "new", query.toString());
  const agents = me.agents.map(({ name }) => name);
  /** @type {Job} */
  let started;
  const message = messageForm(page, draft, {
    confirm: async (jobId) => (started = await begun(jobId, signal, message.status)),
    onSent(wasAway) {
      const { jobId, provider, contextId, attempts } = started;
      const target = attempts ? route("job", { id: jobId }) : route("conversation", { agent: provider, id: contextId });
      if (contextId) passOn({ agent: provider, context_id: contextId }, wasAway);
      if (wasAway) fill(message.status, notice("Your last message had arrived. ", el("a", { href: target }, "See what has come of it.")));
      else location.hash = target;
    },
  });

  /** @type {(address: {agent: string, context_id: string}, wasAway: boolean) => void} gives the conversation's own form the options */
  function passOn(address, wasAway) {
    const { text, interactive, verify, model, max_cost_usd } = draft.read();
    const next = messageDraft(page, address);
    next.update({ interactive, verify, model, max_cost_usd });
    draft.update({ context_id: "" });
    if (!wasAway && next.update({ text: joinTexts(next.read().text, text) })) draft.update({ text: "" });
  }

  const rivals = () => agents.filter((name) => valuesOf(message.form)[`rival-${name}`]);

  /** @param {string[]} chosen the agents */
  function workspaceFor(chosen) {
    const { repo, ref } = valuesOf(message.form);
    if (!source) return sourceOf(repo, ref);
    const history = chosen.some((agent) => agent !== source.agent);
    return { fork_from: source.context_id, fork_turn: source.turn, fork_agent: source.agent, fork_history: history };
  }

  function begin() {
    const { agent, judge, context_id = "" } = valuesOf(message.form);
    const chosen = [agent, ...rivals()];
    const args = { ...message.turnArguments(), ...workspaceFor(chosen) };
    if (chosen.length > 1) return message.send("best_of", { ...args, agents: chosen, judge });
    const name = context_id.trim();
    return message.send("send_message", { ...args, agent, context_id: name }, async () => {
      if (name && (await persist(signal, () => findConversation({ context_id: name, agent, caller: "" })))) {
        throw new Refusal(`You have a conversation named ${name} with ${agent} already. Choose another name, or go on in that one.`);
      }
    });
  }

  /** The attempts of a best_of get names of their own, and cannot ask. */
  function disableForRivals() {
    for (const field of message.form.querySelectorAll("[name=context_id], [name=interactive]")) {
      field.toggleAttribute("disabled", rivals().length > 0);
    }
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
  message.keepPermission(source?.permission);
  message.form.addEventListener("input", disableForRivals);
  disableForRivals();
  fill(root, el("h1", {}, source ? `Fork ${source.context_id}` : "New conversation"),
    source && box("dim", source.explanation), message.form);
  return message.resume();
}
