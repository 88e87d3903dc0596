/** @import { ChangedFile } from "./types.js" */
/** @import { Child } from "./dom.js" */
import { noAnswer, patiently, read, request } from "./api.js";
import { button } from "./controls.js";
import { badge, box, el, empty, fill, notice, view } from "./dom.js";
import { download } from "./download.js";
import { counted } from "./format.js";
import { loader } from "./loader.js";

const pageLines = 2000;

/** @type {Record<string, string>} */
const lineClasses = { "+": "added", "-": "removed", "@": "hunk" };

/**
 * Shows one file's patch, without git's lines that only repeat its name.
 * @type {(patch: string) => Child[]}
 */
function drawPatch(patch) {
  const lines = patch.split("\n").slice(0, -1);
  const place = el("pre", { className: "diff", tabIndex: 0 });
  let section = "header";
  /** @param {string} line */
  function draw(line) {
    if (line.startsWith("diff --git ")) section = "header";
    if (section === "binary") return "";
    if (line.startsWith("@@")) section = "text";
    if (section === "text") return box(lineClasses[line[0]] ?? "", line);
    if (line === "GIT binary patch") section = "binary";
    if (section === "binary") return box("meta", "It is no text.");
    const [, reason] = /^# left out, (.*?): /.exec(line) ?? [];
    if (reason) return box("meta", `It is left out, ${reason}.`);
    return /^(old|new) mode /.test(line) ? box("meta", line) : "";
  }
  function drawMore() {
    place.append(...lines.splice(0, pageLines).map(draw));
    more.hidden = !lines.length || section === "binary";
  }
  const more = button("Show more", "", drawMore);
  drawMore();
  return [place.textContent ? place : box("dim", "It has no lines."), more];
}

/** @type {(source: string, file: ChangedFile, isOpen: boolean) => {element: HTMLElement, show: (file: ChangedFile) => void}} */
function fileRow(source, file, isOpen) {
  const summary = el("summary", { className: "line" });
  const place = box("stack");
  const element = el("details", { open: isOpen }, summary, place);
  const readPatch = async () => (await request(`api/patch?${source}&path=${file.query}`, patiently())).text().catch(noAnswer);
  const load = loader(place, readPatch, drawPatch);
  /** @type {string | undefined | null} */
  let loaded = null;
  async function loadIfStale() {
    if (!element.open || loaded === file.version) return;
    loaded = file.version;
    if (!(await load())) loaded = null;
  }
  element.ontoggle = loadIfStale;
  const showStatus = view(summary, (/** @type {string} */ status) => [el("code", { className: "grow" }, file.path), badge(status)]);
  /** @param {ChangedFile} now */
  function show(now) {
    showStatus(now.status);
    file = now;
    loadIfStale();
  }
  return { element, show };
}

/**
 * Returns an element with the changes of a job or of a whole conversation, by file, and a function that reads them again.
 * @param {object} of `job_id`, or a conversation's address
 * @param {number} opened how many files are open at first
 */
export function changes(of, opened) {
  const source = new URLSearchParams({ ...of }).toString();
  const element = box("stack", empty("Loading…"));
  const list = box("changes");
  const total = el("small", { className: "grow" });
  const footer = box("row", total, button("Download the diff", "link", () => download(`api/patch?${source}`, "changes.diff")));
  /** @type {Map<string, ReturnType<typeof fileRow>>} */
  const rows = new Map();
  let versions = "";

  /** @type {(found: {files: ChangedFile[], more?: number, unknown?: boolean, behind?: boolean}) => Child[]} */
  function draw({ files, more = 0, unknown, behind }) {
    versions = files.map(({ query, version }) => `${query} ${version}`).join();
    const warning = behind && notice("The last turn could not be stored whole, so this may lack some of its changes.");
    if (!files.length) return [warning, empty(unknown ? "No changes are recorded." : "No file is changed.")];
    fill(list, ...files.map((file) => {
      const row = rows.get(file.query) ?? fileRow(source, file, rows.size < opened);
      rows.set(file.query, row);
      row.show(file);
      return row.element;
    }));
    total.textContent = counted(files.length + more, "file") + (more ? `, of which ${more} are only in the download` : "");
    return [warning, list, footer];
  }
  return { element, refresh: loader(element, () => read(`api/changes?${source}`), draw), versions: () => versions };
}
