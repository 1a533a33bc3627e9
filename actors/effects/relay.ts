import type { Log } from "../api.ts";
import type { Catalog } from "../catalog.ts";
import type { Committer } from "../committer.ts";
import { BerthError } from "../error.ts";
import { recoveryDelayMs } from "../limits.ts";
import type { Cancel, Clock, Queue, Store } from "../ports.ts";
import type { Changes, Effect } from "../records.ts";
import { type Held, Lane, type LaneHost } from "./lane.ts";

export interface RelayParts {
  catalog: Catalog;
  store: Store;
  queue: Queue;
  committer: Committer;
  clock: Clock;
  log: Log;
  /** Carries an effect out, and resolves when its outcome is committed. `abort` is set for steps. */
  deliver(effect: Effect, abort: AbortSignal | undefined): Promise<unknown>;
}

/** Timers or messages on their way at once: a full batch of turns. */
const defaultConcurrency = 512;
/** A job that has not arrived after one or two of these is taken for lost. */
const resendIntervalMs = 1_000;

/** Moves committed effects to the queue when they are due, and delivers those that come back. */
export class Relay {
  readonly #parts: RelayParts;
  readonly #host: LaneHost;
  readonly #lanes = new Map<string, Lane>();
  readonly #held = new Map<string, Held>();
  readonly #filling = new Set<Lane>();
  /** Jobs in the queue, and whether each was already there at the last check. */
  readonly #queued = new Map<Held, boolean>();
  readonly #deliveries = new Set<Promise<unknown>>();
  #cancelResend: Cancel | undefined;
  #closed = false;

  constructor(parts: RelayParts) {
    this.#parts = parts;
    this.#host = {
      clock: parts.clock,
      held: this.#held,
      dispatch: (held) => this.#dispatch(held),
      requestFill: (lane) => void this.#fill(lane),
    };
  }

  /** `lanes` are those that had effects before this generation's first commit. */
  start(lanes: string[]): void {
    this.#parts.queue.consume(
      (key) => this.#receive(key),
      () => this.#resend(true),
    );
    for (const name of lanes) this.reload(name);
  }

  reload(lane: string): void {
    this.#lane(lane).invalidate();
  }

  /** Follows a commit. Nothing starts until all of it is seen: it may cancel its own effects. */
  apply({ turns, settled, revised, parked }: Changes): void {
    if (this.#closed) return;
    const touched = new Set<Lane>();
    const offer = (effect: Effect): void => {
      const lane = this.#lane(effect.lane);
      lane.offer(effect);
      touched.add(lane);
    };
    const release = (key: string): Held | undefined => {
      const held = this.#held.get(key);
      if (!held) return;
      this.#queued.delete(held);
      held.lane.release(held);
      touched.add(held.lane);
      return held;
    };
    for (const effect of revised) {
      // A new attempt waits its turn again; a mere count of redeliveries runs on.
      const attempt = this.#held.get(effect.key)?.effect.attempt ?? effect.attempt;
      if (attempt < effect.attempt && release(effect.key)) offer(effect);
    }
    for (const key of settled) release(key);
    for (const { key } of parked) release(key);
    for (const { turn } of turns) {
      turn.started.forEach(offer);
      for (const key of turn.ended) release(key)?.abort?.abort(cancelled());
    }
    for (const lane of touched) lane.pump();
  }

  /** Resolves when no delivery is running. The effects stay in the store. */
  async close(reason: BerthError): Promise<void> {
    this.#closed = true;
    this.#cancelResend?.();
    for (const held of this.#held.values()) {
      held.cancelAlarm?.();
      held.abort?.abort(reason);
    }
    await Promise.all(this.#deliveries);
  }

  #lane(name: string): Lane {
    let lane = this.#lanes.get(name);
    if (!lane) {
      const policy = this.#parts.catalog.steps.get(name)?.policy;
      lane = new Lane(name, policy?.concurrency ?? defaultConcurrency, this.#host);
      this.#lanes.set(name, lane);
    }
    return lane;
  }

  /** It reads between commits: a page from before one could bring a settled effect back. */
  async #fill(lane: Lane): Promise<void> {
    if (this.#closed || this.#filling.has(lane)) return;
    const { committer, store, clock, log } = this.#parts;
    this.#filling.add(lane);
    await committer.exclusive(async () => {
      try {
        const page = await store.effects(lane.name, lane.pageSize);
        if (!this.#closed) lane.fill(page);
      } catch (err) {
        log.error({ err, lane: lane.name }, "Could not read effects. Trying again.");
        clock.after(recoveryDelayMs, () => void this.#fill(lane));
      }
      this.#filling.delete(lane);
    });
  }

  #dispatch(held: Held): void {
    if (this.#closed) return;
    if (held.effect.kind === "message") {
      this.#run(held);
      return;
    }
    held.phase = "queued";
    this.#queued.set(held, false);
    this.#parts.queue.add(held.effect.key);
    this.#watchQueue();
  }

  #receive(key: string): void {
    const held = this.#held.get(key);
    if (held && !this.#closed && this.#queued.delete(held)) this.#run(held);
  }

  #run(held: Held): void {
    held.phase = "running";
    if (held.effect.kind === "step") held.abort = new AbortController();
    // A delivery fails only when its effect is parked, which is logged, or left for a successor.
    const delivery = this.#parts
      .deliver(held.effect, held.abort?.signal)
      .catch(() => {})
      .then(() => {
        this.#deliveries.delete(delivery);
        held.lane.vacate();
      });
    this.#deliveries.add(delivery);
  }

  #watchQueue(): void {
    this.#cancelResend ??= this.#parts.clock.after(resendIntervalMs, () => {
      this.#cancelResend = undefined;
      this.#resend(false);
      if (this.#queued.size > 0) this.#watchQueue();
    });
  }

  #resend(all: boolean): void {
    if (this.#closed) return;
    for (const [held, isLate] of this.#queued) {
      if (all || isLate) this.#parts.queue.add(held.effect.key);
      this.#queued.set(held, true);
    }
  }
}

function cancelled(): BerthError {
  return new BerthError("step-cancelled", "The actor left the state that invoked this step.");
}
