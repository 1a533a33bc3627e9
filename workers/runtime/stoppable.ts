import { setTimeout as sleep } from "node:timers/promises";
import { createContext, Script } from "node:vm";

/** Longer than a turn may take by default, so that the pool has given up on this thread by then. */
const firstSliceMs = 3000;

const script = new Script("work()");
const context = createContext();

/**
 * Runs pure work so that a thread can be ended in the middle of it. Deno ends a thread only at its
 * event loop, so the work is cut off, and starts again with more time if the thread is still wanted.
 */
export async function stoppable<Result>(work: () => Result): Promise<Result> {
  for (let timeout = firstSliceMs; ; timeout *= 2) {
    context.work = work;
    try {
      return script.runInContext(context, { timeout });
    } catch (error) {
      if ((error as NodeJS.ErrnoException).code !== "ERR_SCRIPT_EXECUTION_TIMEOUT") throw error;
    }
    await sleep(1);
  }
}
