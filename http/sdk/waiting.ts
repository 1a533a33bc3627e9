import { setTimeout as sleep } from "node:timers/promises";

/** Like `work`, but rejects with the signal's reason as soon as that aborts. The work goes on. */
export function abortable<Result>(work: Promise<Result>, signal?: AbortSignal): Promise<Result> {
  if (!signal) return work;
  return new Promise((resolve, reject) => {
    const abort = (): void => reject(signal.reason);
    if (signal.aborted) abort();
    signal.addEventListener("abort", abort);
    work.then(resolve, reject).finally(() => signal.removeEventListener("abort", abort));
  });
}

export function pause(ms: number, signal?: AbortSignal): Promise<void> {
  return sleep(ms, undefined, { signal }).catch(() => signal?.throwIfAborted());
}

/** One answer as a stream of one, so that calls and streams share their logic. */
export async function* only<Result>(answer: Promise<Result>): AsyncGenerator<Result> {
  yield await answer;
}

export async function last<Item>(items: AsyncIterable<Item>): Promise<Item> {
  let latest: Item | undefined;
  for await (const item of items) latest = item;
  return latest as Item;
}
