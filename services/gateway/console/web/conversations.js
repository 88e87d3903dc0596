/** @import { Page } from "./types.js" */
import { every, tool } from "./api.js";
import { box, el, empty, field, fill, route, select, table, view, when } from "./dom.js";
import { filters, pager } from "./list.js";

/** @typedef {{contextId: string, agent: string, turns: number, updatedAt: string}} Session */

/** @param {Page} page */
export function conversationsPage({ root, query, signal, me }) {
  const list = box("stack", empty("Loading…"));
  const caller = query.get("caller");
  fill(root,
    box("row",
      el("h1", { className: "grow" }, "Conversations"),
      el("a", { className: "button primary", href: route("conversation") }, "New")),
    filters("conversations",
      field("Agent", select("agent", query.get("agent"), [["", "all"], ...me.agents.map(({ name }) => [name])])),
      me.admin && field("Caller", select("caller", caller, [["", me.caller], ...me.callers.filter(([id]) => id !== me.callerId)]))),
    list);
  /** @param {Session} session */
  const row = ({ contextId, agent, turns, updatedAt }) => [
    el("a", { href: route("conversation", { agent, id: contextId, caller }) }, contextId), agent, String(turns), when(updatedAt),
  ];
  const show = view(list, (/** @type {{sessions: Session[], nextCursor?: string}} */ { sessions, nextCursor }) => [
    box("card", sessions.length ? table(["Name", "Agent", "Turns", "Last used"], sessions.map(row)) : empty("No conversations yet.")),
    pager("conversations", query, nextCursor),
  ]);
  const args = { agent: query.get("agent"), caller, cursor: query.get("cursor") };
  return every(signal, 3000, async () => show(await tool("list_sessions", args)));
}
