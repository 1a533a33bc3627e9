export interface Limits {
  /** Events that may wait for one actor. More are refused with `mailbox-full`. */
  mailboxSize: number;
  /** Events that may wait over all actors. More are refused with `overloaded`. */
  waitingEvents: number;
  /** A turn that runs this long is ended. */
  turnTimeoutMs: number;
  /** Older events leave the log, and their idempotency keys with them. */
  eventRetentionMs: number;
  /** Past this many events over all actors, the oldest leave the log. */
  retainedEvents: number;
}

export const defaultLimits: Limits = {
  // Both are a few seconds of work at full speed: a caller further behind should back off.
  mailboxSize: 10_000,
  waitingEvents: 50_000,
  // A turn takes well under a millisecond.
  turnTimeoutMs: 2_000,
  eventRetentionMs: 7 * 24 * 3_600_000,
  retainedEvents: 5_000_000,
};

/** Of an event, input, output or snapshot. Every turn copies its snapshot, so bulk belongs in files. */
export const maxJsonChars = 4 * 1024 * 1024;
/** Of the snapshots that one batch reads or one commit writes. The last one may reach past it. */
export const maxBatchChars = 2 * maxJsonChars;
export const maxJsonDepth = 100;
/** Of an id or an idempotency key, which are indexed. */
export const maxNameChars = 1_024;
export const maxPageSize = 1_000;
/** Microsteps in one turn. Only a cycle of `always`, `raise` or `sendTo` gets this far. */
export const maxMicrosteps = 100_000;
/** The wait before the runtime's own work is tried again, when the store or the pool fails it. */
export const recoveryDelayMs = 250;
