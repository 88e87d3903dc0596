/** @import { Agent, DayUsage, Overview, Page } from "./types.js" */
import { every, json } from "./api.js";
import { badge, box, card, el, empty, fill, route, table, view } from "./dom.js";
import { waitingJobs } from "./waiting.js";

const days = 14;
const namedCallers = 4;

/** @type {(agent: Agent) => HTMLElement} */
const agentCard = (agent) =>
  box("card",
    box("row", el("h2", { className: "grow" }, agent.name), el("small", {}, agent.version), badge(agent.ready ? "ready" : "not ready")),
    el("p", {}, `${agent.running} running, ${agent.waiting} queued`),
    ...[agent.problem, ...(agent.limits ?? [])].map((text) => text && el("p", {}, el("small", {}, text))));

/** @type {(overview: Overview) => HTMLElement} */
const welcome = ({ url }) =>
  card("Connect a client",
    el("p", {}, "Nothing has run lately. To give an editor or an agent these tools:"),
    el("pre", { tabIndex: 0 },
      url && `export SHIM_URL=${url} SHIM_TOKEN=your-token\n`,
      "agentshim connect claude-code   # or codex, gemini, cursor, vscode, …"),
    el("p", {},
      url && `Any MCP client can use ${url}/mcp with a bearer token. `,
      el("a", { href: route("conversation") }, "Or begin a conversation here.")));

/** @type {(title: string, usage: DayUsage[], series: (row: DayUsage) => number, amount: (row: DayUsage) => number) => HTMLElement} */
function chart(title, usage, series, amount) {
  const dates = Array.from({ length: days }, (_, i) => new Date(Date.now() - (days - 1 - i) * 86_400_000).toISOString().slice(0, 10));
  /** @type {(rows: DayUsage[]) => number} */
  const sum = (rows) => rows.reduce((total, row) => total + amount(row), 0);
  const byDay = dates.map((day) => usage.filter((row) => row.day === day));
  const most = Math.max(1, ...byDay.map(sum));
  const labels = byDay.map((rows, i) => `${dates[i]}: ${sum(rows).toLocaleString()}`);
  const bars = byDay.map((rows, i) =>
    el("div", { title: labels[i] }, ...Array.from({ length: namedCallers + 1 }, (_, index) => {
      const part = box(`series-${index}`);
      part.style.height = `${(100 * sum(rows.filter((row) => series(row) === index))) / most}%`;
      return part;
    })));
  return box("card",
    box("row", el("h2", { className: "grow" }, title), el("strong", {}, sum(usage).toLocaleString())),
    el("div", { className: "chart", role: "img", ariaLabel: `${title} by day. ${labels.join(", ")}` }, ...bars),
    box("row", el("small", { className: "grow" }, `${days - 1} days ago`), el("small", {}, "today (UTC)")));
}

/** @type {(usage: DayUsage[]) => HTMLElement[]} */
function charts(usage) {
  /** @type {Map<string, number>} */
  const turns = new Map();
  for (const row of usage) turns.set(row.caller, (turns.get(row.caller) ?? 0) + row.turns);
  const callers = [...turns].sort((a, b) => b[1] - a[1]).map(([name]) => name);
  const ranks = new Map(callers.map((name, rank) => [name, Math.min(rank, namedCallers)]));
  const series = (/** @type {DayUsage} */ row) => ranks.get(row.caller) ?? 0;
  const legend = callers.length > namedCallers + 1 ? [...callers.slice(0, namedCallers), "others"] : callers;
  return [
    box("grid", chart("Turns", usage, series, (row) => row.turns), chart("Failures", usage, series, (row) => row.failed),
      chart("Tokens", usage, series, (row) => row.inputTokens + row.outputTokens)),
    box("row legend", ...legend.map((name, index) => el("small", {}, el("i", { className: `series-${index}` }), name))),
  ];
}

/** @param {Overview["workers"][number]} worker */
const workerRow = ({ name, agent, running, capacity, warm, problem }) => [
  box("", name, problem && box("dim", problem)), agent, `${running} of ${capacity}`, String(warm),
];

/** @param {Page} page */
export function overviewPage({ root, signal, me }) {
  const agents = box("grid");
  const history = box("stack");
  const workers = box("stack");
  const waiting = box("stack");
  const showWaiting = view(waiting, (/** @type {number} */ count) => [
    count > 0 && el("a", { className: "notice", href: route("waiting") }, count > 1 ? `${count} jobs wait for you` : "A job waits for you"),
  ]);
  fill(root, el("h1", {}, "Overview"), waiting, agents, history, card("Workers", workers));
  const showAgents = view(agents, (/** @type {Agent[]} */ all) => all.map(agentCard));
  const showUsage = view(history, (/** @type {DayUsage[]} */ usage) => (usage.length ? charts(usage) : [welcome(me)]));
  const showWorkers = view(workers, (/** @type {Overview["workers"]} */ all) => [
    all.length ? table(["Worker", "Agent", "Running", "Warm conversations"], all.map(workerRow)) : empty("No worker is running."),
  ]);
  /** @param {Overview} now */
  const show = (now) => {
    showAgents(now.agents);
    showWorkers(now.workers);
  };
  show(me);
  return Promise.all([
    every(signal, 2000, async () => show(await json("api/overview"))),
    every(signal, 2000, async () => showWaiting((await waitingJobs()).length)),
    every(signal, 10_000, async () => showUsage(await json(`api/usage?days=${days}`))),
  ]);
}
