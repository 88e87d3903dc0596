/** @import { Page, Session } from "./types.js" */
import { promptly, tool } from "./api.js";
import { field, select } from "./controls.js";
import { box, el, fill, route } from "./dom.js";
import { when } from "./format.js";
import { filters, showList } from "./list.js";

/** @param {Page} page */
export function conversationsPage(page) {
  const { root, query, me } = page;
  const caller = query.get("caller");
  const others = me.callers?.filter(([id]) => id !== me.callerId) ?? [];
  fill(root,
    box("row", el("h1", { className: "grow" }, "Conversations"), el("a", { className: "button primary", href: route("new") }, "New")),
    filters("conversations", query,
      field("Agent", select("agent", query.get("agent"), [["", "all"], ...me.agents.map(({ name }) => [name])])),
      me.admin && field("Caller", select("caller", caller, [["", me.caller], ...others]))));
  return showList(page, {
    name: "conversations",
    headings: ["Name", "Agent", "Turns", "Last used"],
    whenEmpty: "No conversations yet.",
    async read(range) {
      const { sessions, nextCursor } = await tool("list_sessions", { agent: query.get("agent"), caller, ...range }, promptly());
      return { entries: sessions, next: nextCursor ?? undefined };
    },
    row: (/** @type {Session} */ { contextId, title, agent, turns, updatedAt }) => [
      box("", el("a", { href: route("conversation", { agent, id: contextId, caller }) }, contextId), box("dim", title)),
      agent,
      String(turns),
      when(updatedAt),
    ],
  });
}
