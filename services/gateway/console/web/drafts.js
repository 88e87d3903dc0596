// What a person types is kept in the browser until it has been sent, apart for each caller. All tabs share it.

/** @import { Overview } from "./types.js" */
import { notice } from "./dom.js";

/** @type {(me: Overview) => string} */
const prefixOf = (me) => `draft ${JSON.stringify(me.callerId)} `;

/** @type {(me: Overview) => string[]} */
const keysOf = (me) => Object.keys(localStorage).filter((key) => key.startsWith(prefixOf(me)));

/** The other fields of a draft are only choices. */
const contentFields = ["text", "answer", "late", "attached", "title", "body"];

/** @type {(me: Overview) => number} */
export const countUnsent = (me) =>
  keysOf(me).map((key) => JSON.parse(localStorage[key])).filter((draft) => contentFields.some((name) => draft[name])).length;

/** @type {(...texts: (string | undefined)[]) => string} */
export const joinTexts = (...texts) => texts.filter(Boolean).join("\n\n");

/** @param {Overview} me */
export function deleteDrafts(me) {
  for (const key of keysOf(me)) localStorage.removeItem(key);
}

/** @typedef {ReturnType<typeof draftOf>} Draft */

/**
 * @param {Overview} me
 * @param {string[]} name
 */
export function draftOf(me, ...name) {
  const key = prefixOf(me) + JSON.stringify(name);
  /** @type {() => Record<string, any>} */
  const read = () => JSON.parse(localStorage.getItem(key) ?? "{}");
  /** @type {(changes: Record<string, unknown>) => boolean} it returns false if the browser has no room */
  function update(changes) {
    const fields = Object.entries({ ...read(), ...changes }).filter(([, value]) => value);
    try {
      if (fields.length) localStorage.setItem(key, JSON.stringify(Object.fromEntries(fields)));
      else localStorage.removeItem(key);
      return true;
    } catch {
      return false;
    }
  }
  return { key, read, update };
}

/**
 * Fills a form's named fields from a draft, and keeps the draft up to date with them.
 * @type {(form: HTMLFormElement, draft: Draft, signal: AbortSignal) => void}
 */
export function keepIn(form, draft, signal) {
  const fields = /** @type {HTMLInputElement[]} */ ([...form.querySelectorAll("[name]")]);
  const tooLong = notice("This is too long for the browser to keep, so it is lost if you leave the page.");
  function restore() {
    const saved = draft.read();
    for (const field of fields) {
      if (field.type === "checkbox") field.checked = Boolean(saved[field.name]);
      else if (field.name in saved || field.localName !== "select") field.value = saved[field.name] ?? field.defaultValue;
    }
  }
  form.addEventListener("input", ({ target }) => {
    const field = fields.find((each) => each === target);
    if (!field) return;
    const isKept = draft.update({ [field.name]: field.type === "checkbox" ? field.checked : field.value });
    if (isKept) tooLong.remove();
    else form.append(tooLong);
  });
  addEventListener("storage", ({ key }) => key === draft.key && restore(), { signal });
  restore();
}

/**
 * Takes what has been sent out of a field and its draft. What has been typed since stays.
 * @type {(field: HTMLTextAreaElement, sent: string, draft: Draft) => void}
 */
export function removeSent(field, sent, draft) {
  if (field.value.startsWith(sent)) field.value = field.value.slice(sent.length).trimStart();
  draft.update({ [field.name]: field.value });
}
