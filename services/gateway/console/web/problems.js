import { box, el } from "./dom.js";

/**
 * What each error code means to a person, and what they can do. A test checks that no code is missing.
 * @type {Record<string, string>}
 */
const remedies = {
  agent_unavailable: "This agent cannot take work now. Choose another, or see the overview for what its workers lack.",
  auth_error: "A key or a token was refused. Have the operator renew it, and then try again.",
  budget_exceeded: "A limit in dollars has stopped this. Raise the turn's limit, or ask the operator for more.",
  busy: "Too much is going on. Try again in a moment.",
  cli_error: "The agent's program has failed. Try again, and show the operator the detail if it keeps failing.",
  forbidden_agent: "You may not use this agent. Choose another, or ask the operator.",
  forbidden_permission: "That takes more than is allowed here. Choose a lower permission, or ask the operator.",
  killed: "It was stopped. What it had done stays.",
  limit_exceeded: "The turn took too much memory or disk. Ask the agent to go on with less, or the operator for more.",
  model_error: "The model's API has failed. Try again, or choose another model.",
  quota_exceeded: "One of your quotas is used up. Wait, reset conversations that you no longer need, or ask the operator.",
  rate_limited: "A rate limit was reached. Try again later, or fork the conversation to another agent.",
  schema_mismatch: "The answer does not have the form that was asked for. Try again, or simplify the schema.",
  session_expired: "The conversation went unused for too long, and was deleted. Reset it to use its name again.",
  session_lost: "The conversation cannot be restored whole. The detail gives your choices.",
  store_error: "Something could not be stored or read. Try again, and tell the operator if it keeps failing.",
  timeout: "The turn ran out of time. Ask the agent to go on.",
  verify_failed: "The check still fails. The files are kept, so ask the agent to go on.",
  worker_lost: "The worker was lost. The work is kept up to its last step, so ask the agent to go on.",
  workspace_error: "The repository or the folder cannot be used. Check what the detail names, and try again.",
};

/**
 * Splits an error into its remedy and its detail. Of a detail that quotes a model API's JSON, only the message is for people.
 * @param {string} error
 */
export function explain(error) {
  const [, code = "", raw = ""] = /^([a-z_]+)(?:$|: (.*))/s.exec(error) ?? [];
  if (!Object.hasOwn(remedies, code)) return { detail: error };
  const [, message] = /"message\\*":\s*\\*"([^"\\{]+)/.exec(raw) ?? [];
  return { code, remedy: remedies[code], detail: message ?? raw, raw: message && raw };
}

/** @type {(cause: unknown) => HTMLElement} */
export function failure(cause) {
  const { code, remedy, detail, raw } = explain(cause instanceof Error ? cause.message : String(cause));
  return el("div", { className: "error", role: "alert" },
    remedy && el("strong", {}, remedy),
    box("text", code ? [code, detail].filter(Boolean).join(": ") : detail),
    raw && el("details", {}, el("summary", {}, "The whole error"), box("text", raw)));
}
