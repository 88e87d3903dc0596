/** @import { Draft } from "./drafts.js" */
import { button } from "./controls.js";
import { box, el, fill, notice } from "./dom.js";
import { failure } from "./problems.js";

const maxFiles = 20;
const maxMiB = 10;

/** @type {Map<string, File[]>} the files of each draft. Only their names outlast a reload. */
const filesByDraft = new Map();

export const forgetAttachments = () => filesByDraft.clear();

/** @type {(file: File) => Promise<{name: string, data: string}>} the gateway takes a data URL */
const encodeOne = (file) =>
  new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => resolve({ name: file.name, data: file.size ? String(reader.result) : "" });
    reader.onerror = () => reject(new Error(`${file.name} cannot be read. Is it a folder, or has it changed?`));
    reader.readAsDataURL(file);
  });

/** @type {(files: File[]) => Promise<object[]>} */
export const encode = (files) => Promise.all(files.map(encodeOne));

/**
 * Lets files be chosen, pasted or dropped in a form.
 * @param {HTMLFormElement} form
 * @param {Draft} draft
 */
export function attachments(form, draft) {
  const chooser = el("input", { type: "file", multiple: true, hidden: true });
  const attach = button("Attach", "", () => chooser.click());
  const list = box("row");
  const problem = box("stack");
  const files = () => filesByDraft.get(draft.key) ?? [];

  /** @param {File[]} unwanted */
  function remove(unwanted) {
    set(files().filter((file) => !unwanted.includes(file)));
  }

  function draw() {
    fill(list, attach,
      ...files().map((file) => button(`✕ ${file.name}`, "link", () => remove([file]))),
      !files().length && el("small", {}, "or paste or drop files"));
  }

  /** @param {File[]} next */
  function set(next) {
    const bytes = next.reduce((total, file) => total + file.size, 0);
    if (next.length > maxFiles || bytes > maxMiB << 20) {
      fill(problem, failure(`That was not attached: a message takes ${maxFiles} files, with ${maxMiB} MiB in all.`));
      return;
    }
    filesByDraft.set(draft.key, next);
    draft.update({ attached: next.map(({ name }) => name).join(", ") });
    fill(problem);
    draw();
  }

  /** @type {(event: Event, transfer: DataTransfer | null) => void} */
  function take(event, transfer) {
    if (!transfer?.files.length) return;
    event.preventDefault();
    set([...files(), ...transfer.files]);
  }

  chooser.onchange = () => {
    set([...files(), ...(chooser.files ?? [])]);
    chooser.value = "";
  };
  form.onpaste = (event) => take(event, event.clipboardData);
  form.ondragover = (event) => event.preventDefault();
  form.ondrop = (event) => take(event, event.dataTransfer);
  const { attached } = draft.read();
  if (attached && !files().length) fill(problem, notice(`The browser has not kept these files, so attach them again: ${attached}`));
  draw();
  return { element: box("stack", list, problem, chooser), files, remove };
}
