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
 * @template {Element} Parent
 * @param {Parent} parent
 * @param {Child[]} children
 */
export function fill(parent, ...children) {
  parent.replaceChildren(...children.flatMap((child) => child || []));
  return parent;
}

/** @type {(className: string, ...children: Child[]) => HTMLDivElement} */
export const box = (className, ...children) => el("div", { className }, ...children);

/** @type {(title: string, ...children: Child[]) => HTMLElement} */
export const card = (title, ...children) => el("section", { className: "card" }, el("h2", {}, title), ...children);

/** @type {(text: string) => HTMLElement} */
export const empty = (text) => el("p", { className: "empty" }, text);

/** @type {(word: string) => HTMLElement} */
export const badge = (word) => el("span", { className: `badge ${word.replace(" ", "-")}` }, word === "spawned" ? "queued" : word);

/** @type {(job: {status: string, input?: object}) => HTMLElement} */
export const statusBadge = ({ status, input }) => badge(input ? "waiting" : status);

/** @type {(cause: unknown) => HTMLElement} */
export const failure = (cause) => el("p", { className: "error", role: "alert" }, cause instanceof Error ? cause.message : String(cause));

/** @type {(text: string, control: HTMLElement) => HTMLElement} */
export const field = (text, control) => el("label", {}, text, control);

/** @type {(name: string, value: string | null, options: string[][]) => HTMLSelectElement} each option is its value and its text */
export const select = (name, value, options) =>
  el("select", { name }, ...options.map(([id, text]) => el("option", { value: id, selected: id === value }, text ?? id)));

/** @type {(page: string, query?: Record<string, string | null | undefined>) => string} */
export function route(page, query = {}) {
  const given = Object.entries(query).flatMap(([name, value]) => (value ? [[name, value]] : []));
  return `#/${page}?${new URLSearchParams(given)}`;
}

/**
 * Makes a button that cannot be pressed twice at once, and that shows its failure beside itself.
 * @param {string} text
 * @param {string} className
 * @param {() => unknown} act
 */
export function button(text, className, act) {
  /** @type {HTMLElement | undefined} */
  let shown;
  const pressed = el("button", { type: "button", className }, text);
  pressed.onclick = async () => {
    shown?.remove();
    pressed.disabled = true;
    try {
      await act();
    } catch (cause) {
      shown = failure(cause);
      pressed.after(shown);
    }
    pressed.disabled = false;
  };
  return pressed;
}

/** @type {(headings: string[], rows: Child[][]) => HTMLElement} */
export function table(headings, rows) {
  /** @type {(content: Child, column: number) => HTMLElement} */
  const cell = (content, column) => {
    const td = el("td", {}, content);
    // A phone shows no headings, so a number is followed by its column's name there.
    if (typeof content === "string" && /^\d+( of \d+)?$/.test(content)) td.dataset.unit = headings[column];
    return td;
  };
  return el("table", { className: "list" },
    el("thead", {}, el("tr", {}, ...headings.map((text) => el("th", {}, text)))),
    el("tbody", {}, ...rows.map((row) => el("tr", {}, ...row.map(cell)))));
}

/** @type {(timestamp: string) => HTMLElement} */
export function when(timestamp) {
  const text = new Date(timestamp).toLocaleString([], { month: "short", day: "numeric", hour: "2-digit", minute: "2-digit" });
  return el("time", { className: "dim", dateTime: timestamp }, text);
}

/** @type {(ms: number) => string} */
export function duration(ms) {
  if (ms < 60_000) return `${(ms / 1000).toFixed(1)} s`;
  return `${Math.floor(ms / 60_000)} min ${Math.floor(ms / 1000) % 60} s`;
}

/**
 * Returns a function that shows a value in a place, but only when it has changed, and keeps the keyboard's focus on a link.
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
    const focused = place.contains(document.activeElement) && document.activeElement?.getAttribute("href");
    fill(place, ...draw(value));
    [...place.querySelectorAll("a")].find((link) => link.getAttribute("href") === focused)?.focus();
  };
}
