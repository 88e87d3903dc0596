/** @import { Job } from "./types.js" */
import { badge, el, liveBadge } from "./dom.js";

const timeFormat = new Intl.DateTimeFormat([], { month: "short", day: "numeric", hour: "2-digit", minute: "2-digit" });

/** @type {(timestamp: string) => HTMLElement} */
export const when = (timestamp) => el("time", { className: "dim", dateTime: timestamp }, timeFormat.format(new Date(timestamp)));

/** @type {(ms: number) => string} */
export function duration(ms) {
  if (ms < 60_000) return `${(ms / 1000).toFixed(1)} s`;
  return `${Math.floor(ms / 60_000)} min ${Math.floor(ms / 1000) % 60} s`;
}

/** @type {(job: Job) => string} */
export const took = (job) => (job.completedAt ? duration(Date.parse(job.completedAt) - Date.parse(job.spawnedAt)) : "");

/** @type {(amount: number | undefined) => string} */
export const dollars = (amount) => (amount ? `$${amount.toFixed(amount < 1 ? 4 : 2)}` : "");

/** @type {(count: number, noun: string) => string} */
export const counted = (count, noun) => `${count.toLocaleString()} ${noun}${count === 1 ? "" : "s"}`;

/** @type {(size: number) => string} */
export function bytes(size) {
  if (size < 1000) return `${size} B`;
  return size < 1e6 ? `${Math.round(size / 1e3)} kB` : `${(size / 1e6).toFixed(1)} MB`;
}

/** @type {(job: Job) => HTMLElement} */
export function statusBadge({ status, input, completedAt, killedByUser, stoppedBy }) {
  if (completedAt) return badge(killedByUser ? "stopped" : status);
  if (stoppedBy) return liveBadge("stopping");
  if (input) return liveBadge("waiting");
  return liveBadge(status === "spawned" ? "queued" : status);
}
