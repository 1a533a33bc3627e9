import { fromPromise, type PromiseActorLogic } from "xstate";
import { BerthError } from "./error.ts";

export interface StepPolicy {
  /** How often the handler may be tried, the first time included. */
  attempts?: number;
  /** The wait before the second attempt. It doubles for each later one. */
  backoffMs?: number;
  /** The deadline of each attempt. */
  timeoutMs?: number;
  /** How many of this step may run at once, over all actors of the machine. */
  concurrency?: number;
}

export const defaultStepPolicy: Required<StepPolicy> = {
  // Rides out a blip, and still reports a real fault within seconds.
  attempts: 3,
  backoffMs: 500,
  // Twice the longest step that Berth expects, an install and a build.
  timeoutMs: 3_600_000,
  concurrency: 256,
};

/**
 * Declares a durable step, for use with `invoke`. Its handler is given to `openActors`. In
 * `onError`, `event.error` is a `Failure`. A thrown `BerthError` is final; anything else is retried.
 *
 * @example
 * setup({ actors: { cloneMirror: step<{ url: string }, { sha: string }>({ attempts: 5 }) } });
 */
export function step<Input = unknown, Output = unknown>(
  policy: StepPolicy = {},
): PromiseActorLogic<Output, Input> {
  const logic = fromPromise<Output, Input>(async () => {
    throw new BerthError("outside-turn", "A step runs only in a machine given to openActors.");
  });
  return Object.assign(logic, { stepPolicy: policy });
}
