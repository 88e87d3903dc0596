// The parts of pkg/api's results that the pages read.

export interface Usage { inputTokens: number; cachedTokens: number; outputTokens: number; costUsd?: number }

export interface Job {
  jobId: string; provider: string; status: string; model: string; spawnedAt: string; completedAt?: string; kind?: string;
  promptPreview?: string; activity?: string; error?: string; contextId?: string; cwd?: string; traceId?: string;
  caller?: string; callerId?: string; worker?: string; repos?: string[]; usage?: Usage; changedFiles?: string[]; copyOf?: string;
  resumed?: number; turn?: number; attachments?: string[]; input?: Input; permission?: string; attempts?: string[];
  killedByUser?: boolean; stoppedBy?: string; archived?: boolean;
}

export interface Input {
  id: string; kind: string; text: string; preface?: string; options?: string[]; tool?: string; permission?: string;
}

export interface Verification { passed: boolean; command: string; output: string; changedChecks?: string[] }

export interface Result {
  jobId: string; output: string; rawError: string | null; hint?: string; nextOffset?: number; verification?: Verification;
}

export interface JobEvent {
  kind: string; atMs: number; text?: string; tool?: string; callId?: string; failed?: boolean; exitCode?: number; output?: string;
}

export interface Update { job: Job; events?: JobEvent[]; next: number; crashes?: number; result?: Result }

/** It names a conversation. The caller is empty for the user's own. */
export interface Address { context_id: string; agent: string; caller: string }

export interface Session { contextId: string; agent: string; turns: number; updatedAt: string; title?: string }

export interface Conversation extends Session {
  uid: string; revision: string; undoneTurns?: number[]; jobs?: string[]; directory?: string; origin?: string;
  sources?: { repo: string; ref?: string; path?: string }[]; repos?: { url?: string; ref?: string; commit?: string }[];
  verification?: Verification; following?: string;
  published?: { branch: string; commit: string; url?: string; number?: number };
}

export interface FileName { path: string; query: string }

export interface ChangedFile extends FileName { status: string; version?: string }

export interface FolderEntry extends FileName { isFolder?: boolean; size: number; link?: string }

export interface Agent {
  name: string; ready: boolean; version?: string; problem?: string; limits?: string[]; waiting: number; running: number;
}

export interface Overview {
  caller: string; callerId: string; admin: boolean; mayPush: boolean; ceiling: string; url?: string; traceUrl: string; agents: Agent[];
  /** For an admin, the ID and the name of each recent caller. */
  callers?: string[][];
  workers: { agent: string; name: string; running: number; capacity: number; warm: number; problem?: string }[];
}

export interface DayUsage extends Usage { day: string; caller: string; callerId: string; agent: string; turns: number; failed: number }

/** What is remembered of an entry in the tab's history, for when the user comes back to it. */
export interface Visit { scrollY: number; shown?: any }

/** What a page is given. Its signal ends when the user leaves it. */
export interface Page { root: HTMLElement; query: URLSearchParams; signal: AbortSignal; me: Overview; visit: Visit }
