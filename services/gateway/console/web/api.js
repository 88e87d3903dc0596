/** @import { Address, Conversation, Job } from "./types.js" */

/** The gateway has refused a request, so trying again would not help. */
export class Refusal extends Error {
  status = 0;
}

/** No answer has come, so the request may have been carried out or not. */
export class NoAnswer extends Error {
  constructor() {
    super("The gateway has not answered, so it is not known whether this was done.");
  }
}

/** A gateway that takes longer than this over a read is taken to hang. */
const readTimeoutMs = 8000;
const transferTimeoutMs = 120_000;

/** @type {(path: string, init?: RequestInit, key?: string) => Promise<Response>} */
export async function request(path, init, key = localStorage.sessionKey ?? "") {
  const response = await fetch(path, { ...init, headers: { "Agentshim-Session-Key": key } }).catch(noAnswer);
  if (response.ok) return response;
  if (response.status === 401 && key && key === localStorage.sessionKey) { // another tab may have signed in since
    delete localStorage.sessionKey;
    dispatchEvent(new StorageEvent("storage", { key: "sessionKey" }));
  }
  const { error } = await response.json().catch(() => ({}));
  if (response.status >= 500) throw error ? new Error(error) : new NoAnswer(); // the latter is a proxy's own answer
  throw Object.assign(new Refusal(error ?? `The gateway answered ${response.status}.`), { status: response.status });
}

/** @returns {never} */
export function noAnswer() {
  throw new NoAnswer();
}

/** @type {(path: string, init?: RequestInit) => Promise<any>} */
export const json = async (path, init) => (await request(path, init)).json().catch(noAnswer);

/** @type {() => RequestInit} */
export const promptly = () => ({ signal: AbortSignal.timeout(readTimeoutMs) });

/** @type {() => RequestInit} for what may be large */
export const patiently = () => ({ signal: AbortSignal.timeout(transferTimeoutMs) });

/** @type {(path: string) => Promise<any>} */
export const read = (path) => json(path, promptly());

/** @type {(name: string, args: object, init?: RequestInit) => Promise<{value: any, nextCursor?: string}>} */
async function callTool(name, args, init) {
  const { content, isError, _meta } = await json(`api/tools/${name}`, { ...init, method: "POST", body: JSON.stringify(args) });
  const { text } = content[0];
  if (!isError) return { value: JSON.parse(text), nextCursor: _meta?.nextCursor };
  const passesByItself = /^store_error|^busy.*SHIM_GATEWAY_MEMORY_MB/.test(text); // an outage, or a gateway that is short of memory
  throw passesByItself ? new Error(text) : new Refusal(text);
}

/** @type {(name: string, args: object, init?: RequestInit) => Promise<any>} */
export const tool = async (name, args, init) => (await callTool(name, args, init)).value;

/** @type {(args: object) => Promise<{jobs: Job[], next?: string}>} */
export async function listJobs(args) {
  const { value, nextCursor } = await callTool("list_jobs", { all_folders: true, ...args }, promptly());
  return { jobs: value, next: nextCursor };
}

/** @type {(jobId: string) => Promise<Job>} */
export const statusOf = (jobId) => tool("check_job_status", { job_id: jobId }, promptly());

/** @type {(address: Address) => Promise<Conversation | undefined>} */
export const findConversation = (address) =>
  read(`api/conversation?${new URLSearchParams({ ...address })}`).catch((cause) => {
    if (cause instanceof Refusal && cause.status === 404) return undefined;
    throw cause;
  });
