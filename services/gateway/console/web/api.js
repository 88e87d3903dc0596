/** @import { Update } from "./types.js" */

/** The gateway has refused a request, so trying again would not help. */
export class Refusal extends Error {}

/** @type {(ms: number) => Promise<void>} */
export const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

/** @type {(path: string, init?: RequestInit) => Promise<Response>} */
export async function request(path, init) {
  const response = await fetch(path, { ...init, headers: { "Agentshim-Session-Key": localStorage.sessionKey ?? "" } });
  if (response.ok) return response;
  if (response.status === 401 && localStorage.sessionKey) {
    delete localStorage.sessionKey;
    dispatchEvent(new HashChangeEvent("hashchange"));
  }
  const { error = `The gateway answered ${response.status}.` } = await response.json().catch(() => ({}));
  throw response.status < 500 ? new Refusal(error) : new Error(error);
}

/** @type {(path: string, init?: RequestInit) => Promise<any>} */
export const json = async (path, init) => (await request(path, init)).json();

/** @type {(name: string, args: object) => Promise<{content: {text?: string, mimeType?: string}[], _meta?: {nextCursor?: string}}>} */
export async function rawTool(name, args) {
  const result = await json(`api/tools/${name}`, { method: "POST", body: JSON.stringify(args) });
  if (!result.isError) return result;
  const { text } = result.content[0];
  throw /^store_error|^busy.*SHIM_GATEWAY_MEMORY_MB/.test(text) ? new Error(text) : new Refusal(text);
}

/** @type {(name: string, args: object) => Promise<any>} */
export const tool = async (name, args) => JSON.parse((await rawTool(name, args)).content[0].text ?? "");

/**
 * Repeats an attempt until it works or is refused, or the page is left. Meanwhile a notice says that the gateway is unreachable.
 * @template Value
 * @param {AbortSignal} signal
 * @param {() => Promise<Value>} attempt
 * @returns {Promise<Value>}
 */
export async function persist(signal, attempt) {
  const notice = /** @type {HTMLElement} */ (document.getElementById("connection"));
  while (true) {
    signal.throwIfAborted();
    try {
      const value = await attempt();
      notice.hidden = true;
      signal.throwIfAborted();
      return value;
    } catch (cause) {
      if (cause instanceof Refusal || signal.aborted) throw cause;
      notice.hidden = false;
    }
    await sleep(700);
  }
}

/**
 * Calls refresh at once, and then at that interval while the tab is visible.
 * @type {(signal: AbortSignal, ms: number, refresh: () => Promise<unknown>) => Promise<never>}
 */
export async function every(signal, ms, refresh) {
  await persist(signal, refresh);
  while (true) {
    await sleep(ms);
    signal.throwIfAborted();
    if (!document.hidden) await persist(signal, refresh);
  }
}

/**
 * Shows a job's updates, and returns the last. A stream that breaks is continued where it left off.
 * @type {(jobId: string, signal: AbortSignal, show: (update: Update) => void) => Promise<Update>}
 */
export function follow(jobId, signal, show) {
  let from = 0;
  let crashes = 0;
  return persist(signal, async () => {
    const { body } = await request(`api/jobs/${encodeURIComponent(jobId)}/events?from=${from}&crashes=${crashes}`, { signal });
    const reader = /** @type {ReadableStream} */ (body).pipeThrough(new TextDecoderStream()).getReader();
    await persist(signal, async () => {}); // the gateway has answered, so this hides the notice
    let partial = "";
    while (true) {
      const { value: piece } = await reader.read();
      if (!piece) throw new Error("The stream broke off.");
      const lines = piece.split("\n");
      lines[0] = partial + lines[0];
      partial = lines.pop() ?? "";
      for (const line of lines) {
        const update = JSON.parse(line);
        from = update.next;
        crashes = update.crashes ?? 0;
        show(update);
        if (update.result) return update;
      }
    }
  });
}
