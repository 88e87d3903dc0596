import { rawTool, request } from "./api.js";
import { box, button, el, empty, fill } from "./dom.js";
import { paged } from "./pages.js";

/** @typedef {{context_id: string, agent: string, caller: string}} Address */

/**
 * Saves a conversation's archive. It throws if that was cut off, and also after saving one that is out of date.
 * @param {Address} address
 */
async function download(address) {
  const response = await request(`api/export?${new URLSearchParams(address)}`);
  const archive = await response.blob().then(verified).catch(() => {
    throw new Error("The download broke off, so nothing was saved.");
  });
  const href = URL.createObjectURL(archive);
  el("a", { href, download: "conversation.tar.gz" }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
  const behind = response.headers.get("Agentshim-Behind");
  if (behind) throw new Error(behind);
}

/** @param {Blob} archive a proxy may turn a broken connection into a clean end, so only gzip's own end shows that it is whole */
async function verified(archive) {
  await archive.stream().pipeThrough(new DecompressionStream("gzip")).pipeTo(new WritableStream());
  return archive;
}

/**
 * Returns an element that browses a stored workspace, and a function that reads it again.
 * @param {Address} address
 */
export function files(address) {
  const element = box("stack", empty("Loading…"));
  let current = "";

  /** @param {string} path a folder's is empty, or ends in a slash */
  async function open(path) {
    current = path;
    const args = { ...address, path: path || "." };
    const up = path && button(`← ${path}`, "link", () => open(path.replace(/[^/]+\/?$/, "")));
    /** @param {HTMLElement[]} parts a slow answer must not replace what was opened since */
    const show = (...parts) => path === current && fill(element, up, ...parts);
    const downloadAll = box("row", button("Download all", "", () => download(address)));
    try {
      const { text } = (await rawTool("read_file", { ...args, max_chars: 1 })).content[0];
      const list = el("ul", { className: "files" });
      let partial = "";
      /** @param {string} page */
      const addNames = (page) => {
        const names = (partial + page).split("\n");
        partial = names.pop() ?? "";
        list.append(...names.map((name) => el("li", {}, button(name, "link", () => open(path + name)))));
      };
      const content = !text ? empty("This is a binary file.")
        : !JSON.parse(text).text ? empty("It is empty.")
        : /(^|\/)$/.test(path) ? paged("read_file", args, list, addNames)
        : paged("read_file", args, el("pre", { className: "text", tabIndex: 0 }));
      show(content, downloadAll);
    } catch (cause) {
      const message = cause instanceof Error ? cause.message : String(cause);
      // The files of a conversation whose last turn was not saved cannot be read, but the earlier ones can be exported.
      if (message.startsWith("store_error")) show(empty(message), downloadAll);
      else show(empty(message));
    }
  }
  return { element, refresh: () => open(current) };
}
