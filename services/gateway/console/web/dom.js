/** @typedef {Node | string | false | null | undefined} Child */

/**
 * Makes an element. Strings only ever become text.
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Record<string, string | number | boolean | null>} properties
 * @param {Child[]} children
 * @returns {HTMLElementTagNameMap[Tag]}
 */
export function el(tag, properties = {}, ...children) {
  return fill(Object.assign(document.createElement(tag), properties), ...children);
}

/**
 * Gives an element these children. One that it has already stays in place, and so keeps its focus and its scrolling.
 * @template {Element} Parent
 * @param {Parent} parent
 * @param {Child[]} children
 */
export function fill(parent, ...children) {
  const wanted = children.flatMap((child) => (child && typeof child === "string" ? new Text(child) : child || []));
  const kept = new Set(wanted);
  for (const old of Array.from(parent.childNodes)) {
    if (!kept.has(old)) old.remove();
  }
  let next = parent.firstChild;
  for (const child of wanted) {
    if (child === next) next = next.nextSibling;
    else parent.insertBefore(/** @type {Node} */ (child), next);
  }
  return parent;
}

/**
 * Returns a function that shows a value in a place, but only when it has changed.
 * @template Value
 * @param {HTMLElement} place
 * @param {(value: Value) => Child[]} draw
 */
export function view(place, draw) {
  let last = "";
  return (/** @type {Value} */ value) => {
    const encoded = JSON.stringify(value);
    if (encoded === last) return;
    last = encoded;
    fill(place, ...draw(value));
  };
}

/** @type {(className: string, ...children: Child[]) => HTMLDivElement} */
export const box = (className, ...children) => el("div", { className }, ...children);

/** @type {(title: string, ...children: Child[]) => HTMLElement} */
export const card = (title, ...children) => el("section", { className: "card stack" }, el("h2", {}, title), ...children);

/** @type {(text: string) => HTMLElement} */
export const empty = (text) => el("p", { className: "empty" }, text);

/** @type {(...children: Child[]) => HTMLElement} */
export const notice = (...children) => el("div", { className: "notice", role: "status" }, ...children);

/** @type {(word: string) => HTMLElement} */
export const badge = (word) => el("span", { className: `badge ${word.replace(" ", "-")}` }, word);

/** @type {(word: string) => HTMLElement} a badge that holds only while the gateway answers */
export const liveBadge = (word) =>
  el("span", {}, el("span", { className: "if-online" }, badge(word)), el("span", { className: "if-offline" }, badge("unknown")));

/** @type {(facts: Record<string, Child>) => HTMLElement} */
export const factList = (facts) =>
  el("dl", {}, ...Object.entries(facts).map(([name, value]) => value && box("", el("dt", {}, name), el("dd", {}, value))));

/** @type {(href: string, text: string) => Child} */
export const outsideLink = (href, text) =>
  /^https?:/.test(href) ? el("a", { href, target: "_blank", rel: "noreferrer" }, text) : text;

/** @type {(page: string, query?: Record<string, string | null | undefined>) => string} */
export function route(page, query = {}) {
  const given = Object.entries(query).flatMap(([name, value]) => (value ? [[name, value]] : []));
  return `#/${page}?${new URLSearchParams(given)}`;
}

/** @type {(headings: string[], rows: Child[][]) => HTMLElement} */
export function table(headings, rows) {
  /** @type {(content: Child, column: number) => HTMLElement} */
  const cell = (content, column) => {
    const td = el("td", {}, content);
    // A phone shows no headings, so a figure gets its column's name there.
    if (typeof content === "string" && /^\$?[\d.,\s]+( of \d+)?$/.test(content)) td.dataset.unit = headings[column];
    return td;
  };
  return el("table", { className: "list" },
    el("thead", {}, el("tr", {}, ...headings.map((text) => el("th", {}, text)))),
    el("tbody", {}, ...rows.map((row) => el("tr", {}, ...row.map(cell)))));
}
