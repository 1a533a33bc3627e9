import type { Input, Output } from "../contract/operations.ts";
import { type Patience, silenceMs } from "./connection.ts";
import type { ThreadLink } from "./thread-link.ts";

export type FileChange = Exclude<Output<"watchFiles">, { type: "ready" }>;

export type WatchOptions = Pick<Input<"watchFiles">, "exclude"> & Patience;

/** Leaving the loop ends it, and so does the end of `await using`. */
export type Watch = AsyncIterable<FileChange> & AsyncDisposable;

/** A lost connection is an error, since a new watch would miss what changed in between. */
export async function watch(
  link: ThreadLink,
  path: string,
  { exclude, signal, waitMs }: WatchOptions,
): Promise<Watch> {
  const closing = new AbortController();
  const events = link.stream(
    "never",
    (api, thread, options) =>
      api.watchFiles({ ...thread, path, exclude }, { ...options, silenceMs }),
    { waitMs, signal: signal ? AbortSignal.any([signal, closing.signal]) : closing.signal },
  );
  await events.next();
  return {
    async *[Symbol.asyncIterator]() {
      try {
        yield* events as AsyncIterable<FileChange>;
      } catch (error) {
        if (!closing.signal.aborted) throw error;
      }
    },
    [Symbol.asyncDispose]: async () => closing.abort(),
  };
}
