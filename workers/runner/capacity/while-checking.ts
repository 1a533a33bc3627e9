import { setTimeout as sleep } from "node:timers/promises";
import type { Job } from "../checkout.ts";

/** A check may walk every file of a repository, and should take no more than a tenth of a core. */
const pause = { leastMs: 1000, timesLastCheck: 10 };

/** Checks again and again while `work` runs. A check that throws cancels it, with that error. */
export async function whileChecking<Result>(
  check: () => Promise<void>,
  job: Job,
  work: (job: Job) => Promise<Result>,
): Promise<Result> {
  const [ended, refused] = [new AbortController(), new AbortController()];
  async function keepChecking(): Promise<never> {
    for (let tookMs = 0; ; ) {
      const pauseMs = Math.max(pause.leastMs, tookMs * pause.timesLastCheck);
      await sleep(pauseMs, undefined, { signal: ended.signal });
      const startedAt = performance.now();
      await check();
      tookMs = performance.now() - startedAt;
    }
  }

  const signal = AbortSignal.any([job.signal, refused.signal]);
  try {
    return await Promise.race([work({ ...job, signal }), keepChecking()]);
  } catch (error) {
    refused.abort(error);
    throw error;
  } finally {
    ended.abort();
  }
}
