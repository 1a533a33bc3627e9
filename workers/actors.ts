import type { Actors, Log, StepHandlers } from "../actors/index.ts";
import { BerthError } from "../actors/index.ts";

export * from "../actors/index.ts";

export interface OpenActorsOptions {
  /** The data folder. It is made if missing, and locked until `close`. */
  data: string;
  /** A module whose `machines` export is a `Machines`. Each thread of the pool loads it. */
  machines: URL | string;
  /** The handlers, or a function that makes them once the lock is held and before any step runs. */
  steps?: StepHandlers | (() => StepHandlers | Promise<StepHandlers>);
  /** Without one, a private Redis is started. */
  redisUrl?: string;
  log?: Log;
}

export async function openActors(_options: OpenActorsOptions): Promise<Actors> {
  throw new BerthError("internal", "The actor runtime is not assembled yet.");
}
