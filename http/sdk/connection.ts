import { BerthError } from "../../actors/error.ts";
import type { CallOptions, Client } from "../client.ts";
import { heartbeatMs } from "../contract/limits.ts";
import { Breaker, type BreakerOptions } from "./breaker.ts";
import { type OnNotice, printNotice } from "./notice.ts";
import { pauseAfter, setbackOf, waitedAfter, wasLongAtWork } from "./setbacks.ts";
import { abortable, last, only, pause } from "./waiting.ts";

/** How long a caller will wait. */
export interface Patience {
  /** Ends the call at once, with the signal's reason. For a deadline: `AbortSignal.timeout(ms)`. */
  signal?: AbortSignal;
  /** How long a server that is busy or away is waited for. Time at work does not count. */
  waitMs?: number;
}

export interface ConnectionOptions {
  /** How long a server that is busy or away is waited for. Default 60 s. */
  waitMs?: number;
  breaker?: BreakerOptions;
  /** By default, notices go to stderr. */
  onNotice?: OnNotice;
}

export interface Terms extends Patience {
  /** Whether the call may be sent again when it is unknown if it took effect. */
  isRepeatable: boolean;
  /** Each attempt goes on from the last, so there is no bound on how often it may be cut. */
  isResumed?: boolean;
  /** More refusals that are worth waiting out. */
  isPassing?(error: unknown): boolean;
  /** Told that an attempt has taken effect, or may have. */
  onEffect?(): void;
}

/** Outlasts a restart, and several turns in the line for a slot. */
const defaultWaitMs = 60_000;

/** A shorter wait is not worth a word. */
const noticeAfterMs = 2000;

const probeTimeoutMs = 5000;

/** Two heartbeats in a row are missing. */
export const silenceMs = 3 * heartbeatMs;

/** A call that is cut this often after long work may start from nothing each time. */
const mostLongCuts = 10;

/** Makes calls on one server, and sees them through the times when it cannot take them. */
export class Connection {
  readonly api: Client;
  readonly notify: OnNotice;
  readonly waitMs: number;
  readonly #breaker: Breaker;

  constructor(api: Client, options: ConnectionOptions = {}) {
    this.api = api;
    this.notify = options.onNotice ?? printNotice;
    this.waitMs = options.waitMs ?? defaultWaitMs;
    const probe = (): Promise<unknown> => api.healthz({}, { silenceMs: probeTimeoutMs });
    this.#breaker = new Breaker(probe, options.breaker);
  }

  call<Result>(send: (options: CallOptions) => Promise<Result>, terms: Terms): Promise<Result> {
    return last(this.stream((options) => only(send(options)), terms));
  }

  /** `open` is called for each attempt, and must go on from where the last one stopped. */
  async *stream<Item>(
    open: (options: CallOptions) => AsyncIterable<Item>,
    { signal, waitMs = this.waitMs, isRepeatable, isResumed, isPassing, onEffect }: Terms,
  ): AsyncGenerator<Item> {
    const breaker = this.#breaker;
    let waitedMs = 0;
    let longCuts = 0;
    let hasSaid = false;
    for (let attempt = 1; ; attempt++) {
      let startMs = performance.now();
      try {
        if (breaker.isOpen) await abortable(breaker.admit(), signal);
        // Silence ends only a call that can be sent again.
        for await (const item of open({ signal, ...(isRepeatable && { silenceMs }) })) {
          breaker.noteAnswer();
          onEffect?.();
          waitedMs = 0;
          yield item;
          startMs = performance.now();
        }
        return;
      } catch (thrown) {
        signal?.throwIfAborted();
        const tookMs = performance.now() - startMs;
        const isNewOutage = thrown instanceof BerthError && wasLongAtWork(tookMs, thrown);
        if (isNewOutage) breaker.noteAnswer();
        breaker.noteFailure(thrown);
        const setback = setbackOf(thrown);
        if (setback?.isUncertain) onEffect?.();
        if (setback ? setback.isUncertain && !isRepeatable : !isPassing?.(thrown)) throw thrown;
        const error = thrown as BerthError;
        if (attempt === 1 && error.code === "circuit-open" && breaker.isDead) throw error;

        if (isNewOutage && !isResumed && ++longCuts === mostLongCuts) throw error;
        waitedMs = waitedAfter(waitedMs, tookMs, error);
        if (waitedMs >= waitMs) throw error;

        if (waitedMs >= noticeAfterMs && !hasSaid) {
          hasSaid = true;
          this.notify({ type: "waiting", message: `Waiting for the server. ${error.message}` });
        }
        const pauseMs = Math.min(pauseAfter(waitedMs), waitMs - waitedMs);
        await pause(pauseMs, signal);
        waitedMs += pauseMs;
      }
    }
  }
}
