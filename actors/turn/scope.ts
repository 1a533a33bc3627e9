import type { AnyEventObject } from "xstate";
import type { Address } from "../api.ts";
import { BerthError } from "../error.ts";

/** What a machine's own code can reach of the turn that runs it. */
export interface TurnScope {
  now: number;
  address: Address;
  post(to: Address, event: AnyEventObject, input: unknown): void;
}

// A turn is synchronous, so one variable serves every turn of a thread.
let current: TurnScope | undefined;

export function inTurn<Result>(scope: TurnScope, run: () => Result): Result {
  current = scope;
  try {
    return run();
  } finally {
    current = undefined;
  }
}

export function turnScope(caller: string): TurnScope {
  if (current) return current;
  throw new BerthError(
    "outside-turn",
    `${caller} works only in an action, guard, input or delay of a machine given to openActors.`,
  );
}

/**
 * The time of the running turn, in milliseconds since 1970. It is the event's `at` in the log.
 *
 * @example
 * assign({ attachedAt: () => turnTime() });
 */
export function turnTime(): number {
  return turnScope("turnTime()").now;
}

/** The address of the top-level actor whose turn is running. */
export function turnAddress(): Address {
  return turnScope("turnAddress()").address;
}
