/** @import { Child } from "./dom.js" */
import { box, el, fill } from "./dom.js";
import { failure } from "./problems.js";

/** @type {(text: string, control: HTMLElement) => HTMLElement} */
export const field = (text, control) => el("label", {}, text, control);

/** @type {(text: string, name: string) => HTMLElement} */
export const checkbox = (text, name) => el("label", { className: "check" }, el("input", { type: "checkbox", name }), text);

/** @type {(name: string, value: string | null, options: string[][]) => HTMLSelectElement} each option is its value and its text */
export const select = (name, value, options) =>
  el("select", { name }, ...options.map(([id, text]) => el("option", { value: id, selected: id === value }, text ?? id)));

/** @type {(form: HTMLFormElement) => Record<string, string>} */
export const valuesOf = (form) => /** @type {Record<string, string>} */ (Object.fromEntries(new FormData(form)));

/**
 * Makes a button that cannot be pressed twice at once. It is never disabled, since that would take the focus from it.
 * @param {string} text
 * @param {string} className
 * @param {() => unknown} act
 * @param {HTMLElement} [problems] where a failure shows, if not after the button
 */
export function button(text, className, act, problems) {
  /** @type {HTMLElement | undefined} */
  let shown;
  const element = el("button", { type: "button", className }, text);
  element.onclick = async () => {
    if (element.ariaDisabled) return;
    shown?.remove();
    element.ariaDisabled = "true";
    try {
      await act();
    } catch (cause) {
      shown = failure(cause);
      if (problems) fill(problems, shown);
      else element.after(shown);
    }
    element.ariaDisabled = null;
  };
  return element;
}

/** @type {(textarea: HTMLElement, target: HTMLElement) => void} */
export function pressOnCtrlEnter(textarea, target) {
  textarea.onkeydown = (event) => {
    if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) target.click();
  };
}

/**
 * Asks before something is deleted.
 * @type {(title: string, explanation: Child, verb: string, act: () => unknown) => void}
 */
export function confirmDeletion(title, explanation, verb, act) {
  const dialog = el("dialog", { className: "card" });
  const goAhead = async () => {
    await act();
    dialog.close();
  };
  fill(dialog, box("stack", el("h2", {}, title), explanation,
    box("row", button("Cancel", "", () => dialog.close()), button(verb, "danger", goAhead))));
  dialog.onclose = () => dialog.remove();
  document.querySelector("main")?.append(dialog);
  dialog.showModal();
}
