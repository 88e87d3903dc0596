import { json, sleep } from "./api.js";
import { box, fill } from "./dom.js";

const maxChars = 50_000;
/** @type {{createHTML(html: string): string} | undefined} only what the gateway has rendered passes here */
const policy = /** @type {any} */ (window).trustedTypes?.createPolicy("markdown", { createHTML: (/** @type {string} */ html) => html });

/** Returns an element, and a function that shows the latest Markdown in it. */
export function markdown() {
  const element = box("markdown");
  let wanted = "", shown = "", busy = false;
  async function render() {
    for (busy = true; shown !== wanted; await sleep(100)) {
      const text = (shown = wanted);
      const html = text.length > maxChars ? "" : await json("api/markdown", { method: "POST", body: text }).catch(() => "");
      if (!html) {
        fill(element, box("text", text));
        continue;
      }
      element.innerHTML = policy?.createHTML(html) ?? html;
      for (const link of element.querySelectorAll("a")) Object.assign(link, { target: "_blank", rel: "noreferrer", title: link.href });
    }
    busy = false;
  }
  /** @param {string} text */
  function show(text) {
    wanted = text;
    if (!busy) render();
  }
  return { element, show };
}
