import { BerthError } from "../../actors/error.ts";
import { pauseAfter, setbackOf } from "./setbacks.ts";

export interface BreakerOptions {
  /** This many calls in a row that hear nothing open the circuit. Default 5. */
  failures?: number;
  /** Once the server has been silent for this long, new calls fail at once. Default 30 s. */
  deadAfterMs?: number;
}

/**
 * Spares a server that does not answer. While the circuit is open no call is sent, and all callers
 * share one health check at a time. It keeps no timer, so it never holds a process open.
 */
export class Breaker {
  readonly #options: Required<BreakerOptions>;
  readonly #probe: () => Promise<unknown>;
  #outage: { sinceMs: number; failures: number; probeAtMs: number; cause: BerthError } | undefined;
  #probing: Promise<void> | undefined;

  constructor(
    probe: () => Promise<unknown>,
    { failures = 5, deadAfterMs = 30_000 }: BreakerOptions = {},
  ) {
    this.#probe = probe;
    this.#options = { failures, deadAfterMs };
  }

  get isOpen(): boolean {
    return (this.#outage?.failures ?? 0) >= this.#options.failures;
  }

  /** Whether the server has been away for longer than a restart takes. */
  get isDead(): boolean {
    return this.isOpen && this.#silentMs() >= this.#options.deadAfterMs;
  }

  /** Throws `circuit-open` unless a call may be sent. */
  async admit(): Promise<void> {
    if (this.isOpen && performance.now() >= (this.#outage?.probeAtMs ?? 0)) {
      this.#probing ??= this.#probe()
        .then(
          () => this.noteAnswer(),
          (error) => this.noteFailure(error),
        )
        .finally(() => {
          this.#probing = undefined;
        });
      await this.#probing;
    }
    if (!this.#outage || !this.isOpen) return;
    const { cause } = this.#outage;
    const silence = `The server has not answered for ${Math.ceil(this.#silentMs() / 1000)} s`;
    throw new BerthError("circuit-open", `${silence}, so calls are held back. ${cause.message}`, {
      cause,
    });
  }

  noteAnswer(): void {
    this.#outage = undefined;
  }

  /** A refusal is an answer too. */
  noteFailure(error: unknown): void {
    if (!(error instanceof BerthError) || error.code === "circuit-open") return;
    if (!setbackOf(error)?.isOutage) {
      this.noteAnswer();
      return;
    }
    const now = performance.now();
    const { sinceMs = now, failures = 0 } = this.#outage ?? {};
    const probeAtMs = now + pauseAfter(now - sinceMs);
    this.#outage = { sinceMs, failures: failures + 1, probeAtMs, cause: error };
  }

  #silentMs(): number {
    return this.#outage ? performance.now() - this.#outage.sinceMs : 0;
  }
}
