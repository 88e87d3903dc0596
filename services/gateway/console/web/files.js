import { rawTool, request } from "./api.js";
import { box, button, el, empty, fill } from "./dom.js";
import { paged } from "./pages.js";

/** @typedef {{context_id: string, agent: string, caller: string}} Address */

/** @param {Address} address */
async function download(address) {
  const archive = await (await request(`api/export?${new URLSearchParams(address)}`)).blob();
  const href = URL.createObjectURL(archive);
  el("a", { href, download: "conversation.tar.gz" }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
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
      show(content, box("row", button("Download all", "", () => download(address))));
    } catch (cause) {
      show(empty(cause instanceof Error ? cause.message : String(cause)));
    }
  }
  return { element, refresh: () => open(current) };
}
