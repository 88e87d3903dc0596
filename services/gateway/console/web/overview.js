/** @import { Agent, DayUsage, Overview, Page } from "./types.js" */
import { read } from "./api.js";
import { box, card, el, empty, fill, liveBadge, route, table, view } from "./dom.js";
import { poll } from "./poll.js";
import { drawUsage } from "./usage.js";
import { waitingJobs } from "./waiting.js";

const periods = [14, 30, 90];

/** @type {(agent: Agent) => HTMLElement} */
const agentCard = (agent) =>
  box("card",
    box("row", el("h2", { className: "grow" }, agent.name), el("small", {}, agent.version), liveBadge(agent.ready ? "ready" : "not ready")),
    el("p", {}, `${agent.running} running, ${agent.waiting} queued`),
    ...[agent.problem, ...(agent.limits ?? [])].map((text) => text && el("p", {}, el("small", {}, text))));

/** @type {(overview: Overview) => HTMLElement} */
const welcome = ({ url }) =>
  card("Connect a client",
    box("", "Nothing has run lately. To give an editor or an agent these tools:"),
    el("pre", { tabIndex: 0 },
      url && `export SHIM_URL=${url} SHIM_TOKEN=your-token\n`,
      "agentshim connect claude-code   # or codex, gemini, cursor, vscode, …"),
    url && box("", `Any MCP client can use ${url}/mcp with a bearer token.`),
    box("row", el("a", { href: route("new") }, "Or begin a conversation here.")));

/** @param {Overview["workers"][number]} worker */
const workerRow = ({ name, agent, running, capacity, warm, problem }) => [
  box("", name, problem && box("dim", problem)), agent, `${running} of ${capacity}`, String(warm),
];

/** @param {Page} page */
export function overviewPage({ root, query, signal, me }) {
  const days = periods.find((period) => String(period) === query.get("days")) ?? periods[0];
  const agents = box("grid", empty("Loading…"));
  const history = box("stack");
  const workers = box("stack");
  const waiting = box("stack");
  const periodLinks = periods.map((period) =>
    el("a", { href: route("overview", { days: String(period) }), ariaCurrent: period === days ? "true" : null }, `${period} days`));
  fill(root, el("h1", {}, "Overview"), waiting, agents,
    box("row", el("h2", { className: "grow" }, "Usage"), ...periodLinks), history, workers);
  const showWaiting = view(waiting, (/** @type {number} */ count) => [
    count > 0 && el("a", { className: "notice", href: route("waiting") }, count > 1 ? `${count} jobs wait for you` : "A job waits for you"),
  ]);
  const showAgents = view(agents, (/** @type {Agent[]} */ all) => all.map(agentCard));
  const showUsage = view(history, (/** @type {DayUsage[]} */ usage) => (usage.length ? drawUsage(usage, days) : [welcome(me)]));
  const showWorkers = view(workers, (/** @type {Overview["workers"]} */ all) => [
    card("Workers",
      all.length ? table(["Worker", "Agent", "Running", "Warm conversations"], all.map(workerRow)) : empty("No worker is running.")),
  ]);
  async function refreshAgents() {
    const now = await read("api/overview");
    showAgents(now.agents);
    showWorkers(now.workers);
  }
  return Promise.all([
    poll(signal, 2000, refreshAgents).done,
    poll(signal, 2000, async () => showWaiting((await waitingJobs()).length)).done,
    poll(signal, 10_000, async () => showUsage(await read(`api/usage?days=${days}`))).done,
  ]);
}
