import { box, button, el, failure, fill } from "./dom.js";

const maxFiles = 20;
const maxMiB = 10;

/** @type {(file: File) => Promise<{name: string, data: string}>} the gateway takes a data URL */
const encode = (file) =>
  new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => resolve({ name: file.name, data: file.size ? String(reader.result) : "" });
    reader.onerror = () => reject(new Error(`${file.name} cannot be read. Is it a folder, or has it changed?`));
    reader.readAsDataURL(file);
  });

/**
 * Lets files be chosen, pasted or dropped in a form. Each change counts as input to the form.
 * @param {HTMLFormElement} form
 */
export function attachments(form) {
  /** @type {File[]} */
  let files = [];
  const chooser = el("input", { type: "file", multiple: true, hidden: true });
  const list = box("row");
  const problem = box("stack");

  /** @param {File[]} next */
  function set(next) {
    const bytes = next.reduce((total, file) => total + file.size, 0);
    if (next.length > maxFiles || bytes > maxMiB << 20) {
      fill(problem, failure(`That was not attached: a message takes ${maxFiles} files, with ${maxMiB} MiB in all.`));
      return;
    }
    files = next;
    fill(problem);
    fill(list, button("Attach", "", () => chooser.click()),
      ...files.map((file) => button(`✕ ${file.name}`, "link", () => set(files.filter((other) => other !== file)))),
      !files.length && el("small", {}, "or paste or drop files"));
    form.dispatchEvent(new Event("input"));
  }

  /** @type {(event: Event, transfer: DataTransfer | null) => void} */
  function take(event, transfer) {
    if (!transfer?.files.length) return;
    event.preventDefault();
    set([...files, ...transfer.files]);
  }

  chooser.onchange = () => {
    set([...files, ...(chooser.files ?? [])]);
    chooser.value = "";
  };
  form.onpaste = (event) => take(event, event.clipboardData);
  form.ondragover = (event) => event.preventDefault();
  form.ondrop = (event) => take(event, event.dataTransfer);
  set([]);
  return { element: box("stack", list, problem, chooser), read: () => Promise.all(files.map(encode)), clear: () => set([]) };
}
