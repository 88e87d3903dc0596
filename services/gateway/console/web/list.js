/** @import { Page } from "./types.js" */
/** @import { Child } from "./dom.js" */
import { field, valuesOf } from "./controls.js";
import { box, el, empty, fill, route, table, view } from "./dom.js";
import { poll } from "./poll.js";
import { failure } from "./problems.js";

const pageSize = 50;
const pollMs = 1500;

/** A long search is repeated so seldom that it keeps a gateway busy for a twentieth of the time. */
const restFactor = 20;

/** @type {string | null | undefined} a change of a filter draws the page anew, and its field gets the focus back */
let changedFilter;

/**
 * Makes the form with a list's search and filters. Their values are kept in the page's address.
 * @type {(name: string, query: URLSearchParams, ...fields: (HTMLElement | false)[]) => HTMLElement}
 */
export function filters(name, query, ...fields) {
  const words = el("input", { type: "search", name: "words", value: query.get("words") ?? "", maxLength: 500 });
  const form = el("form", { className: "row" }, box("grow", field("Search", words)), ...fields, el("button", {}, "Find"));
  /** @param {Event} event */
  function apply(event) {
    event.preventDefault();
    changedFilter = document.activeElement?.getAttribute("name") ?? "words";
    location.hash = route(name, valuesOf(form));
  }
  form.onsubmit = apply;
  form.oninput = (event) => event.target instanceof HTMLSelectElement && apply(event);
  const focused = changedFilter && form.elements.namedItem(changedFilter);
  changedFilter = undefined;
  if (focused instanceof HTMLElement) queueMicrotask(() => focused.focus());
  return form;
}

/** @type {(name: string, query: URLSearchParams, nextCursor?: string) => Child} */
function pager(name, query, nextCursor) {
  /** @type {(text: string, cursor?: string) => HTMLElement} */
  const link = (text, cursor) => el("a", { className: "button", href: route(name, { ...Object.fromEntries(query), cursor }) }, text);
  if (!nextCursor && !query.has("cursor")) return false;
  return box("row", query.has("cursor") && link("Newest"), nextCursor && link("Older", nextCursor));
}

/**
 * Adds one page of a list to a page of the console, and keeps it up to date. A gateway searches for a bounded time in each call,
 * so a page may take several, and shows what has been found meanwhile.
 * @template Entry
 * @param {Page} page
 * @param {object} list
 * @param {string} list.name the page's
 * @param {string[]} list.headings
 * @param {string} list.whenEmpty
 * @param {(entry: Entry) => Child[]} list.row
 * @param {(range: {cursor?: string, limit: number, query: string}) => Promise<{entries: Entry[], next?: string}>} list.read
 */
export function showList({ root, query, signal, visit }, { name, headings, whenEmpty, row, read }) {
  const place = box("stack", empty("Loading…"));
  const show = view(place, (/** @type {{entries: Entry[], next?: string, isSearching?: boolean}} */ { entries, next, isSearching }) => [
    entries.length > 0 && box("card", table(headings, entries.map(row))),
    isSearching ? empty("Searching further back…") : !entries.length && box("card", empty(query.size ? "Nothing matches." : whenEmpty)),
    !isSearching && pager(name, query, next),
  ]);
  root.append(place);
  if (visit.shown) {
    show(visit.shown);
    scrollTo(0, visit.scrollY);
  }
  let tookMs = 0;
  async function refresh() {
    const began = performance.now();
    /** @type {Entry[]} */
    const entries = [];
    let next = query.get("cursor") ?? undefined;
    do {
      const part = await read({ cursor: next, limit: pageSize - entries.length, query: query.get("words") ?? "" });
      signal.throwIfAborted();
      entries.push(...part.entries);
      next = part.next;
      if (!visit.shown) show({ entries, isSearching: true });
    } while (next && entries.length < pageSize);
    visit.shown = { entries, next };
    show(visit.shown);
    tookMs = performance.now() - began;
  }
  return poll(signal, () => Math.max(pollMs, restFactor * tookMs), refresh).done.catch((cause) => fill(place, failure(cause)));
}
