import type { Failure } from "../actors/error.ts";

// XState has one context type and one event type for all states. These say what a chart knows.

/** A field of the context that the current state always has. */
export function present<Value>(value: Value | null | undefined): Value {
  if (value === null || value === undefined) throw new TypeError("This state lacks its context");
  return value;
}

/** The failure that a step's `onError` event carries. */
export function failureOf(event: object): Failure {
  return (event as { error: Failure }).error;
}
