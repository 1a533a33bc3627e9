import type { ActorView, Address, LoggedEvent, SubscribeOptions, WaitOptions } from "./api.ts";
import { BerthError } from "./error.ts";
import { addressKey, checkCount, checkSeq, describe } from "./input.ts";
import { maxBatchChars } from "./limits.ts";
import type { Clock, Store } from "./ports.ts";
import { type Revision, toView } from "./records.ts";

interface Watcher {
  see(revision: Revision): void;
  fail(reason: unknown): void;
}

type Read = (address: Address) => Promise<Revision | undefined>;

const eventsPerRead = 128;

/** Those who wait for an actor's commits. */
export class Watchers {
  readonly #byActor = new Map<string, Set<Watcher>>();
  readonly #store: Store;
  readonly #clock: Clock;
  readonly #read: Read;

  constructor(store: Store, clock: Clock, read: Read) {
    this.#store = store;
    this.#clock = clock;
    this.#read = read;
  }

  notify(key: string, revision: Revision): void {
    const watchers = this.#byActor.get(key);
    if (watchers) for (const watcher of [...watchers]) watcher.see(revision);
  }

  close(reason: BerthError): void {
    for (const watchers of this.#byActor.values()) {
      for (const watcher of watchers) watcher.fail(reason);
    }
  }

  waitFor<Context>(
    address: Address,
    predicate: (view: ActorView<Context>) => boolean,
    options: WaitOptions,
  ): Promise<ActorView<Context>> {
    return this.#watch(address, options, (revision) => {
      const view = toView<Context>(address, revision);
      if (predicate(view)) return view;
      if (view.status !== "done") return;
      throw new BerthError("actor-done", `${describe(address)} ended without reaching that state.`);
    });
  }

  /** It reads the log at the subscriber's pace, so a slow one costs no memory. */
  subscribe<Context>(
    address: Address,
    { after, signal }: SubscribeOptions,
  ): AsyncIterable<LoggedEvent<Context>> {
    // The start is fixed now, not at the first `next()`.
    const start =
      after === undefined
        ? this.#read(address).then((revision) => revision?.seq ?? 0)
        : Promise.resolve(checkSeq(after, "after"));
    start.catch(() => {});
    return this.#follow(address, start, signal);
  }

  async *#follow<Context>(
    address: Address,
    start: Promise<number>,
    signal: AbortSignal | undefined,
  ): AsyncGenerator<LoggedEvent<Context>> {
    let cursor = await start;
    try {
      while (true) {
        const { seq: latest, view } = await this.#watch(address, { signal }, (revision) =>
          revision.seq > cursor || toView(address, revision).status === "done"
            ? revision
            : undefined,
        );
        if (latest <= cursor) return;
        const limit = Math.min(eventsPerRead, Math.ceil(maxBatchChars / view.length));
        const entries = await this.#store.events(address, cursor, limit);
        if (entries[0]?.seq !== cursor + 1) throw expired(address, cursor + 1);
        for (const entry of entries) {
          if (signal?.aborted) return;
          const { seq, at, event } = entry;
          cursor = seq;
          yield { seq, at, event: JSON.parse(event), view: toView(address, entry) };
        }
      }
    } catch (error) {
      if (!signal?.aborted) throw error;
    }
  }

  /** Resolves with the first result of `test`, on the current revision and then on each new one. */
  #watch<Result>(
    address: Address,
    { timeoutMs, signal }: WaitOptions,
    test: (revision: Revision) => Result | undefined,
  ): Promise<Result> {
    return new Promise((resolve, reject) => {
      signal?.throwIfAborted();
      if (timeoutMs !== undefined) checkCount(Math.ceil(timeoutMs), "timeoutMs", 0, 2 ** 31 - 1);
      const key = addressKey(address);
      const watchers = this.#byActor.get(key) ?? new Set();
      let seen = 0;
      const leave = (): void => {
        if (watchers.delete(watcher) && watchers.size === 0) this.#byActor.delete(key);
        cancelTimeout?.();
        signal?.removeEventListener("abort", onAbort);
      };
      const watcher: Watcher = {
        see(revision) {
          if (revision.seq <= seen || !watchers.has(watcher)) return;
          seen = revision.seq;
          try {
            const result = test(revision);
            if (result === undefined) return;
            leave();
            resolve(result);
          } catch (error) {
            watcher.fail(error);
          }
        },
        fail(reason) {
          leave();
          reject(reason);
        },
      };
      const onAbort = (): void => watcher.fail(signal?.reason);
      const onTimeout = (): void => {
        const message = `${describe(address)} did not reach that state in ${timeoutMs} ms.`;
        watcher.fail(new BerthError("wait-timeout", message));
      };
      const cancelTimeout =
        timeoutMs === undefined ? undefined : this.#clock.after(timeoutMs, onTimeout);
      signal?.addEventListener("abort", onAbort);
      // It listens before it reads, so that no commit falls between the two.
      this.#byActor.set(key, watchers.add(watcher));
      this.#read(address).then((revision) => revision && watcher.see(revision), watcher.fail);
    });
  }
}

export function expired(address: Address, seq: number): BerthError {
  return new BerthError(
    "event-expired",
    `Event ${seq} of ${describe(address)} has left the log. Go on from the actor's current view.`,
  );
}
