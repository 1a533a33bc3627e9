/** Runs the work of each key in order, one at a time. A key takes no memory once it has none. */
export class KeyedQueue {
  readonly #last = new Map<string, Promise<void>>();

  run<Result>(key: string, work: () => Promise<Result>): Promise<Result> {
    const result = (this.#last.get(key) ?? Promise.resolve()).then(work);
    const leave = (): void => {
      if (this.#last.get(key) === last) this.#last.delete(key);
    };
    const last = result.then(leave, leave);
    this.#last.set(key, last);
    return result;
  }

  isBusy(key: string): boolean {
    return this.#last.has(key);
  }
}
