import type { Address, FailedStep, ParkedEffect } from "./api.ts";
import type { ActorRecord, Changes, Effect, LogEntry, Outcome, Task } from "./records.ts";

// Everything that the runtime needs of the world. With these replaced, it is deterministic.

export type Cancel = () => void;

export interface Clock {
  /** Milliseconds since 1970. */
  now(): number;
  after(delayMs: number, run: () => void): Cancel;
  /** Runs once the input that has already arrived is handled. */
  soon(run: () => void): void;
}

export interface ActorQuery {
  machine: string;
  labels: string[];
  idPrefix: string;
  after: string;
  limit: number;
}

/**
 * The source of truth, as one generation sees it. A write is atomic, and on disk when it resolves.
 * One that rejects is never seen by this generation. Once a later generation has opened the store,
 * every write rejects with `fenced`.
 */
export interface Store {
  readonly epoch: number;
  commit(changes: Changes): Promise<void>;
  /** The answer stops short, after at least one, once it has passed `maxBatchChars`. */
  load(addresses: Address[]): Promise<(ActorRecord | undefined)[]>;
  /** For each idempotency key, the retained event that carried it. */
  receipts(keys: { address: Address; key: string }[]): Promise<(LogEntry | undefined)[]>;
  events(address: Address, after: number, limit: number): Promise<LogEntry[]>;
  list(query: ActorQuery): Promise<{ id: string; record: ActorRecord }[]>;
  /** The lanes that have an effect. */
  lanes(): Promise<string[]>;
  /** A lane's first effects that are not parked, by due time and then in order of commit. */
  effects(lane: string, limit: number): Promise<Effect[]>;
  parked(after: string, limit: number): Promise<ParkedEffect[]>;
  /** From the log, newest first, before that position. The key of each is its position. */
  failedSteps(before: number, limit: number): Promise<FailedStep[]>;
  /** Makes a parked effect new again, and returns its lane. */
  unpark(key: string): Promise<string | undefined>;
  /** Deletes a parked message, and returns whether there was one. */
  discard(key: string): Promise<boolean>;
  /** Drops up to `limit` of the oldest events that are past either bound, and returns how many. */
  prune(bounds: { before: number; keep: number; limit: number }): Promise<number>;
}

/** Carries the keys of due steps and timers. It may lose, delay, reorder or double a job. */
export interface Queue {
  add(key: string): void;
  /** `onLoss` is a hint that jobs may be gone, such as after a reconnection. */
  consume(onJob: (key: string) => void, onLoss: () => void): void;
}

export interface Evaluator {
  /**
   * Gives each task's outcomes, one per stimulus. A list may stop short when the batch grows
   * too large, or after a turn that had to be ended by force; the remaining stimuli are then offered again.
   */
  evaluate(tasks: Task[]): Promise<Outcome[][]>;
}
