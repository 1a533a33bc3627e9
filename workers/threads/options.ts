import type { Clock } from "../../actors/ports.ts";
import type { Policy } from "../../machines/binding/decide-removal.ts";
import type { Repository } from "../../machines/repository.ts";
import type { Residents } from "../residents/residents.ts";
import type { Runner } from "../runner/index.ts";

export interface ThreadOptions {
  activeThreads: number;
  slotWaitMs: number;
  sandboxIdleMs: number;
  backgroundIdleMs: number;
  cleanIdleMs: number;
  worktreeTtlDays: number;
  sweepRetryMs: number;
  maxCheckpoints: number;
}

/** All that the calls on threads reach the world through. */
export interface ThreadPorts {
  residents: Residents;
  runner: Runner;
  options: ThreadOptions;
  clock: Clock;
  /** Sixteen random hex digits. */
  newId(): string;
}

export function policyOf(options: ThreadOptions, repository: Repository): Policy {
  const { sandboxIdleMs, backgroundIdleMs, cleanIdleMs, sweepRetryMs: retryMs } = options;
  const ttlMs = (repository.worktreeTtlDays ?? options.worktreeTtlDays) * 24 * 60 * 60_000;
  return { sandboxIdleMs, backgroundIdleMs, cleanIdleMs, ttlMs, retryMs };
}
