/** @import { DayUsage } from "./types.js" */
import { box, card, el, table } from "./dom.js";
import { dollars } from "./format.js";

const namedCallers = 4;
const dayMs = 86_400_000;

/** @typedef {{title: string, amount: (row: DayUsage) => number, format: (amount: number) => string}} Measure */

const plainly = (/** @type {number} */ amount) => amount.toLocaleString();

/** @type {Record<string, Measure>} */
const measures = {
  turns: { title: "Turns", amount: (row) => row.turns, format: plainly },
  failures: { title: "Failures", amount: (row) => row.failed, format: plainly },
  tokens: { title: "Tokens", amount: (row) => row.inputTokens + row.outputTokens, format: plainly },
  cost: { title: "Cost", amount: (row) => row.costUsd ?? 0, format: (amount) => dollars(amount) || "–" },
};

/** @type {(rows: DayUsage[], measure: Measure) => number} */
const sum = (rows, { amount }) => rows.reduce((total, row) => total + amount(row), 0);

/** @type {(usage: DayUsage[], keyOf: (row: DayUsage) => string) => DayUsage[][]} the group that has cost most is first */
function groups(usage, keyOf) {
  /** @type {Map<string, DayUsage[]>} */
  const byKey = new Map(usage.map((row) => [keyOf(row), []]));
  for (const row of usage) byKey.get(keyOf(row))?.push(row);
  const { cost, turns } = measures;
  return [...byKey.values()].sort((a, b) => sum(b, cost) - sum(a, cost) || sum(b, turns) - sum(a, turns));
}

/** @type {(series: DayUsage[][], days: number, measure: Measure) => HTMLElement} */
function chart(series, days, measure) {
  const dates = Array.from({ length: days }, (_, i) => new Date(Date.now() - (days - 1 - i) * dayMs).toISOString().slice(0, 10));
  const amounts = dates.map((day) => series.map((rows) => sum(rows.filter((row) => row.day === day), measure)));
  const totals = amounts.map((parts) => parts.reduce((total, part) => total + part, 0));
  const most = Math.max(...totals) || 1;
  const labels = totals.map((total, i) => `${dates[i]}: ${measure.format(total)}`);
  const bars = amounts.map((parts, i) =>
    el("div", { title: labels[i] }, ...parts.map((amount, index) => {
      const part = box(`series-${index}`);
      part.style.height = `${(100 * amount) / most}%`;
      return part;
    })));
  return box("card",
    box("row", el("h2", { className: "grow" }, measure.title), el("strong", {}, measure.format(sum(series.flat(), measure)))),
    el("div", { className: "chart", role: "img", ariaLabel: `${measure.title} by day. ${labels.join(", ")}` }, ...bars),
    box("row", el("small", { className: "grow" }, `${days - 1} days ago`), el("small", {}, "today (UTC)")));
}

/** @type {(rows: DayUsage[]) => string[]} */
const figures = (rows) => Object.values(measures).map((measure) => measure.format(sum(rows, measure)));

/**
 * Shows usage by day as charts, and by caller and agent as figures.
 * @type {(usage: DayUsage[], days: number) => HTMLElement[]}
 */
export function drawUsage(usage, days) {
  const callers = groups(usage, (row) => row.callerId);
  const hasOthers = callers.length > namedCallers + 1;
  const series = hasOthers ? [...callers.slice(0, namedCallers), callers.slice(namedCallers).flat()] : callers;
  const legend = series.map((rows, index) =>
    el("small", {}, el("i", { className: `series-${index}` }), hasOthers && index === namedCallers ? "others" : rows[0].caller));
  /** @type {(name: string, rows: DayUsage[]) => string[][]} */
  function rowsOf(name, rows) {
    const agents = groups(rows, (row) => row.agent).map((own) => [name, own[0].agent, ...figures(own)]);
    return agents.length > 1 ? [...agents, [name, "all", ...figures(rows)]] : agents;
  }
  const rows = [...callers.flatMap((own) => rowsOf(own[0].caller, own)), ...(callers.length > 1 ? rowsOf("Everyone", usage) : [])];
  return [
    box("grid", ...Object.values(measures).map((measure) => chart(series, days, measure))),
    box("row legend", ...legend),
    card("By caller and agent",
      table(["Caller", "Agent", ...Object.values(measures).map(({ title }) => title)], rows),
      el("small", {}, "The cost covers only turns whose price is known. A stopped turn is no failure.")),
  ];
}
