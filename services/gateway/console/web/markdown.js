import { json, promptly } from "./api.js";
import { box, fill } from "./dom.js";
import { sleep } from "./poll.js";

const maxChars = 50_000;
/** @type {{createHTML(html: string): string} | undefined} only what the gateway has rendered passes here */
const policy = /** @type {any} */ (window).trustedTypes?.createPolicy("markdown", { createHTML: (/** @type {string} */ html) => html });

/** Returns an element, and a function that shows the latest Markdown in it. */
export function markdown() {
  const element = box("markdown");
  let wanted = "";
  let shown = "";
  let busy = false;
  /** @param {string} text */
  async function draw(text) {
    const isRendered = text && text.length <= maxChars;
    const html = isRendered && (await json("api/markdown", { ...promptly(), method: "POST", body: text }).catch(() => ""));
    if (!html) {
      fill(element, text && box("text", text));
      return;
    }
    element.innerHTML = policy?.createHTML(html) ?? html;
    for (const link of element.querySelectorAll("a")) Object.assign(link, { target: "_blank", rel: "noreferrer", title: link.href });
  }
  // Text that streams in is drawn at most ten times a second.
  async function render() {
    busy = true;
    while (shown !== wanted) {
      shown = wanted;
      await draw(shown);
      await sleep(100);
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
