/** @import { Address } from "./types.js" */
import { request } from "./api.js";
import { el } from "./dom.js";

/** @returns {never} */
function brokeOff() {
  throw new Error("The download broke off, so nothing was saved.");
}

/** @type {(content: Blob, name: string) => void} */
function save(content, name) {
  const href = URL.createObjectURL(content);
  el("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

/** @type {(path: string, name: string) => Promise<void>} a plain link would lack the session's key */
export async function download(path, name) {
  const response = await request(path);
  save(await response.blob().catch(brokeOff), name);
}

/**
 * Saves a conversation's archive. It throws if that was cut off, and also after saving one that is out of date.
 * @param {Address} address
 */
export async function exportConversation(address) {
  const response = await request(`api/export?${new URLSearchParams({ ...address })}`);
  const archive = await response.blob().catch(brokeOff);
  // A proxy may turn a broken connection into a clean end, so only gzip's own end shows that it is whole.
  await archive.stream().pipeThrough(new DecompressionStream("gzip")).pipeTo(new WritableStream()).catch(brokeOff);
  save(archive, "conversation.tar.gz");
  const behind = response.headers.get("Agentshim-Behind");
  if (behind) throw new Error(behind);
}
