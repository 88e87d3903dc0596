import { tool } from "./api.js";
import { box, button, el, empty, failure, fill } from "./dom.js";

/**
 * Shows a text of any length a page at a time.
 * @param {string} name the tool that gives it
 * @param {object} args
 * @param {HTMLElement} place
 * @param {(text: string) => void} add
 */
export function paged(name, args, place, add = (text) => place.append(text)) {
  let offset = 0;
  const whole = box("stack", empty("Loading…"));
  const more = button("Show more", "", async () => {
    const page = await tool(name, { ...args, offset, max_chars: 30_000 }).catch((cause) => {
      fill(whole, offset > 0 && place, failure(cause), more);
    });
    if (!page) return;
    add(page.text);
    offset = page.nextOffset;
    fill(whole, place, offset > 0 && box("row", more));
  });
  more.click();
  return whole;
}

/** @type {(jobId: string) => HTMLElement} */
export function diff(jobId) {
  const place = el("pre", { className: "diff", tabIndex: 0 });
  let partial = "";
  let section = "meta";
  /** @param {string} line */
  function draw(line) {
    if (line.startsWith("diff --git ")) {
      section = "meta";
      const paths = line.slice("diff --git ".length); // "a/PATH b/PATH", so the first half is enough
      return box("file", paths.slice(0, paths.length >> 1).replace("a/", ""));
    }
    if (section === "binary") return "";
    if (line.startsWith("@@")) section = "text";
    if (section === "text") return box({ "+": "added", "-": "removed", "@": "hunk" }[line[0]] ?? "", line);
    if (line === "GIT binary patch") section = "binary";
    return /^(index|---|\+\+\+) /.test(line) ? "" : box("meta", section === "binary" ? "Binary file" : line);
  }
  return paged("read_job", { job_id: jobId, part: "diff" }, place, (text) => {
    const lines = (partial + text).split("\n");
    partial = lines.pop() ?? "";
    place.append(...lines.map(draw));
  });
}
