import { maxBatchChars } from "./limits.ts";
import type { Store } from "./ports.ts";
import type { Changes } from "./records.ts";

/** Group commit: whatever arrives while one transaction is written shares the next. */
export class Committer {
  readonly #store: Store;
  readonly #onCommit: (changes: Changes) => void;
  readonly #onFailure: (error: unknown) => void;
  #open: { changes: Changes; chars: number; done: Promise<void> } | undefined;
  #last: Promise<unknown> = Promise.resolve();

  /** `onCommit` runs before the next transaction starts, and before any writer is answered. */
  constructor(
    store: Store,
    onCommit: (changes: Changes) => void,
    onFailure: (error: unknown) => void,
  ) {
    this.#store = store;
    this.#onCommit = onCommit;
    this.#onFailure = onFailure;
  }

  /** `add` puts its part, of about that size, into the next transaction, at once. */
  commit(add: (changes: Changes) => void, chars = 0): Promise<void> {
    if (!this.#open || this.#open.chars > maxBatchChars) {
      const changes: Changes = { turns: [], settled: [], revised: [], parked: [] };
      this.#open = { changes, chars: 0, done: this.exclusive(() => this.#write(changes)) };
    }
    this.#open.chars += chars;
    add(this.#open.changes);
    return this.#open.done;
  }

  /** Runs between two transactions, so that what it reads stays true until it returns. */
  exclusive<Result>(run: () => Promise<Result>): Promise<Result> {
    const result = this.#last.then(run);
    this.#last = result.catch(() => {});
    return result;
  }

  async #write(changes: Changes): Promise<void> {
    if (this.#open?.changes === changes) this.#open = undefined;
    try {
      await this.#store.commit(changes);
    } catch (error) {
      this.#onFailure(error);
      throw error;
    }
    this.#onCommit(changes);
  }
}
