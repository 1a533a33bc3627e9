/** Long enough for a caller's next call to find the sandbox awake, and for its shells to rearm. */
const firstLookMs = 250;

/** A sandbox with a background process is asked again, less and less often. */
const longestLookMs = 5000;

/** By then the processes that run guest code have gone to sleep, unless they are stuck. */
const settleMs = 100;

export interface Sleeper {
  /** Asks the agent whether no command and no background process runs. It counts as a call. */
  isQuiet(): Promise<boolean>;
  suspend(): void;
  /** Whether guest code was caught waiting for the kernel. It then spins until that resumes. */
  isSpinning(): boolean;
  resume(): void;
}

/**
 * Stops gVisor's kernel while its sandbox has nothing to do, since an idle one wakes thousands of
 * times a second. The guest's clocks count on meanwhile.
 */
export class Suspension {
  readonly #sleeper: Sleeper;
  #openCalls = 0;
  #begunCalls = 0;
  #look: NodeJS.Timeout | undefined;
  #isSuspended = false;
  #isOver = false;
  #frozenUntil = Number.NEGATIVE_INFINITY;

  constructor(sleeper: Sleeper) {
    this.#sleeper = sleeper;
  }

  get isSuspended(): boolean {
    return this.#isSuspended;
  }

  /** Keeps the sandbox awake, until the answered function is called. */
  hold(): () => void {
    this.#openCalls++;
    this.#begunCalls++;
    clearTimeout(this.#look);
    if (this.#isSuspended && !this.wasFrozenWithin(0)) this.#sleeper.resume();
    this.#isSuspended = false;
    return () => {
      if (--this.#openCalls === 0) this.#lookIn(firstLookMs);
    };
  }

  /** Keeps the kernel stopped while `work` runs, whatever it has to do. Calls wait for the thaw. */
  async freeze<Result>(work: () => Promise<Result>): Promise<Result> {
    this.#frozenUntil = Number.POSITIVE_INFINITY;
    if (!this.#isSuspended) this.#sleeper.suspend();
    try {
      return await work();
    } finally {
      this.#frozenUntil = performance.now();
      if (!this.#isSuspended && !this.#isOver) this.#sleeper.resume();
    }
  }

  wasFrozenWithin(ms: number): boolean {
    return performance.now() - ms < this.#frozenUntil;
  }

  /** Leaves the sandbox as it is, and signals no more: its pid may soon be another's. */
  end(): void {
    this.#isOver = true;
    this.#isSuspended = false;
    clearTimeout(this.#look);
  }

  #lookIn(delayMs: number): void {
    clearTimeout(this.#look);
    if (this.#isOver) return;
    this.#look = setTimeout(async () => {
      const ownCall = this.#begunCalls + 1;
      const isQuiet = await this.#sleeper.isQuiet().catch(() => false);
      if (this.#isOver || this.#begunCalls !== ownCall) return;
      if (!isQuiet) return this.#lookIn(Math.min(delayMs * 2, longestLookMs));
      clearTimeout(this.#look);
      this.#isSuspended = true;
      this.#sleeper.suspend();
      this.#look = setTimeout(() => {
        if (this.#sleeper.isSpinning()) this.hold()();
      }, settleMs).unref();
    }, delayMs).unref();
  }
}
