/** @import { Address, FolderEntry } from "./types.js" */
/** @import { Child } from "./dom.js" */
import { noAnswer, patiently, read, request } from "./api.js";
import { button } from "./controls.js";
import { box, el, empty, fill, view } from "./dom.js";
import { download } from "./download.js";
import { bytes } from "./format.js";
import { loader } from "./loader.js";

const maxShownBytes = 4 << 20;

/** An SVG is shown as the text that it is, since it can hold scripts. */
const imageName = /\.(png|jpe?g|gif|webp|avif|bmp|ico)$/i;

const nameOf = (/** @type {FolderEntry} */ { path }) => path.slice(path.lastIndexOf("/") + 1);

/** @type {(content: ArrayBuffer) => string | undefined} */
function asText(content) {
  try {
    const text = new TextDecoder("utf-8", { fatal: true }).decode(content);
    return text.includes("\0") ? undefined : text;
  } catch {
    return undefined;
  }
}

/** @type {(content: ArrayBuffer, name: string) => HTMLElement} */
function image(content, name) {
  const element = el("img", { src: URL.createObjectURL(new Blob([content])), alt: name, className: "preview" });
  element.onload = () => URL.revokeObjectURL(element.src);
  element.onerror = () => element.replaceWith(empty("It is no image that this browser can show."));
  return element;
}

/** @type {(place: HTMLElement, path: string, file: FolderEntry) => () => Promise<boolean>} */
function fileLoader(place, path, file) {
  const text = el("pre", { className: "text", tabIndex: 0 });
  let knownSize = file.size;
  async function readContent() {
    const response = await request(path, patiently());
    knownSize = Number(response.headers.get("Content-Length") ?? knownSize); // the file may have grown
    if (knownSize <= maxShownBytes) return response.arrayBuffer().catch(noAnswer);
    await response.body?.cancel();
  }
  /** @param {ArrayBuffer | undefined} content */
  function drawContent(content) {
    if (!content) return empty("It is too large to show.");
    if (imageName.test(file.path)) return image(content, nameOf(file));
    const decoded = asText(content);
    if (!decoded) return empty(decoded === undefined ? "It is no text." : "It is empty.");
    if (text.textContent !== decoded) text.textContent = decoded;
    return text;
  }
  const save = button("Download", "link", () => download(path, nameOf(file)));
  const size = el("small", { className: "grow" });
  const footer = box("row", size, save);
  return loader(place, readContent, (content) => {
    size.textContent = bytes(content?.byteLength ?? knownSize);
    return [drawContent(content), footer];
  });
}

/** @type {(place: HTMLElement, path: string, open: (entry: FolderEntry) => void) => () => Promise<boolean>} */
function folderLoader(place, path, open) {
  const list = el("ul", { className: "files" });
  /** @type {(entry: FolderEntry) => Child} */
  function drawEntry(entry) {
    if (entry.link) return box("dim", `${nameOf(entry)} → ${entry.link}`);
    return button(nameOf(entry) + (entry.isFolder ? "/" : ""), "link", () => open(entry));
  }
  const showEntries = view(list, (/** @type {FolderEntry[]} */ entries) => entries.map((entry) => el("li", {}, drawEntry(entry))));
  return loader(place, () => read(path), ({ entries, more }) => {
    showEntries(entries);
    return [entries.length ? list : empty("It is empty."), more && el("small", {}, `${more} more are only in the export.`)];
  });
}

/**
 * Returns an element that browses a stored workspace, and a function that reads again what is open.
 * @param {Address} address
 */
export function files(address) {
  const element = box("stack");
  /** @type {() => Promise<boolean>} */
  let refresh;

  /** @param {FolderEntry[]} trail leads from the top to what is to be shown */
  function enter(trail) {
    const entry = trail.at(-1);
    const query = `${new URLSearchParams({ ...address })}&path=${entry?.query ?? ""}`;
    const place = box("stack", empty("Loading…"));
    /** @param {FolderEntry[]} next */
    const go = (next) => {
      enter(next);
      refresh();
    };
    if (entry && !entry.isFolder) refresh = fileLoader(place, `api/file?${query}`, entry);
    else refresh = folderLoader(place, `api/folder?${query}`, (inner) => go([...trail, inner]));
    fill(element, entry && button(`← ${entry.path}`, "link", () => go(trail.slice(0, -1))), place);
  }
  enter([]);
  return { element, refresh: () => refresh() };
}
