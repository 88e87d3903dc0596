import { box, el, route } from "./dom.js";

/**
 * Makes the form with a list's filters. Their values are kept in the page's address.
 * @type {(page: string, ...fields: (HTMLElement | false)[]) => HTMLElement}
 */
export function filters(page, ...fields) {
  const form = el("form", { className: "row" }, ...fields);
  form.onchange = form.onsubmit = (/** @type {Event} */ event) => {
    event.preventDefault();
    location.hash = route(page, /** @type {Record<string, string>} */ (Object.fromEntries(new FormData(form))));
  };
  return form;
}

/** @type {(page: string, query: URLSearchParams, nextCursor?: string) => HTMLElement | false} */
export function pager(page, query, nextCursor) {
  /** @type {(text: string, cursor?: string) => HTMLElement} */
  const link = (text, cursor) => el("a", { className: "button", href: route(page, { ...Object.fromEntries(query), cursor }) }, text);
  if (!nextCursor && !query.has("cursor")) return false;
  return box("row", query.has("cursor") && link("Newest"), nextCursor && link("Older", nextCursor));
}
