import { tool } from "./api.js";
import { button } from "./controls.js";
import { box, el } from "./dom.js";

const pageChars = 200_000;

/** @type {(jobId: string, part: string, offset: number) => Promise<{text: string, nextOffset: number | null}>} */
const readPage = (jobId, part, offset) => tool("read_job", { job_id: jobId, part, offset, max_chars: pageChars });

/** @type {(jobId: string, part: string) => Promise<string>} */
export async function readWhole(jobId, part) {
  let page = await readPage(jobId, part, 0);
  let whole = page.text;
  while (page.nextOffset) {
    page = await readPage(jobId, part, page.nextOffset);
    whole += page.text;
  }
  return whole;
}

/**
 * Shows a job's prompt or answer, of any length, a page at a time.
 * @type {(jobId: string, part: string, className: string) => HTMLElement}
 */
export function longText(jobId, part, className) {
  const place = el("div", { className, tabIndex: 0 });
  let offset = 0;
  const more = button("Loading…", "link", async () => {
    const { text, nextOffset } = await readPage(jobId, part, offset).finally(() => (more.textContent = "Show more"));
    place.append(text);
    offset = nextOffset ?? 0;
    more.hidden = !nextOffset;
  });
  const element = box("", place, more);
  more.click();
  return element;
}
