import type { Cancel, Clock } from "../ports.ts";
import type { Effect } from "../records.ts";

/** An effect in memory. It goes from waiting to due, queued and running. */
export interface Held {
  effect: Effect;
  lane: Lane;
  phase: "waiting" | "due" | "queued" | "running";
  cancelAlarm?: Cancel;
  abort?: AbortController;
}

export interface LaneHost {
  clock: Clock;
  /** The effects that all lanes hold, by key. */
  held: Map<string, Held>;
  dispatch(held: Held): void;
  /** Asks for `fill` to be called with the lane's first page. */
  requestFill(lane: Lane): void;
}

/** A long wait is cut into parts, so that it follows the wall clock through a suspend or a reset. */
const maxAlarmMs = 30_000;

/**
 * A window on the effects of one lane: the soonest are in memory, and the rest only in the store.
 * Memory and start-up time therefore do not depend on how many there are.
 */
export class Lane {
  readonly name: string;
  readonly pageSize: number;
  readonly #host: LaneHost;
  readonly #members = new Set<Held>();
  readonly #due = new Set<Held>();
  #freeSlots: number;
  /** Every effect that is due before this time is held. */
  #frontier = Number.POSITIVE_INFINITY;

  constructor(name: string, concurrency: number, host: LaneHost) {
    this.name = name;
    // Running effects are part of the page, and must not crowd out those that wait.
    this.pageSize = Math.max(1_024, 4 * concurrency);
    this.#freeSlots = concurrency;
    this.#host = host;
  }

  /** Takes an effect that was just committed, unless others in the store come before it. */
  offer(effect: Effect): void {
    if (effect.dueAt >= this.#frontier) return;
    if (this.#members.size < 2 * this.pageSize) {
      this.#hold(effect);
      return;
    }
    this.#frontier = effect.dueAt;
    this.#host.requestFill(this);
  }

  /** Forgets what it knew of the store, until the next fill. */
  invalidate(): void {
    this.#frontier = Number.NEGATIVE_INFINITY;
    this.#host.requestFill(this);
  }

  fill(page: Effect[]): void {
    const keys = new Set(page.map((effect) => effect.key));
    for (const held of this.#members) {
      const isIdle = held.phase === "waiting" || held.phase === "due";
      if (isIdle && !keys.has(held.effect.key)) this.#forget(held);
    }
    this.#frontier = page[this.pageSize - 1]?.dueAt ?? Number.POSITIVE_INFINITY;
    for (const effect of page) if (!this.#host.held.has(effect.key)) this.#hold(effect);
    this.pump();
  }

  release(held: Held): void {
    this.#forget(held);
    if (held.phase === "queued") this.#freeSlots++;
    const isBehind = this.#frontier !== Number.POSITIVE_INFINITY;
    if (isBehind && this.#members.size <= this.pageSize / 2) this.#host.requestFill(this);
  }

  /** A running effect keeps its slot until its delivery has ended, even if it was cancelled. */
  vacate(): void {
    this.#freeSlots++;
    this.pump();
  }

  pump(): void {
    for (const held of this.#due) {
      if (this.#freeSlots === 0) return;
      this.#freeSlots--;
      this.#due.delete(held);
      this.#host.dispatch(held);
    }
  }

  #hold(effect: Effect): void {
    const held: Held = { effect, lane: this, phase: "waiting" };
    this.#members.add(held);
    this.#host.held.set(effect.key, held);
    this.#arm(held);
  }

  #arm(held: Held): void {
    const { clock } = this.#host;
    const remainingMs = held.effect.dueAt - clock.now();
    if (remainingMs <= 0) {
      held.phase = "due";
      this.#due.add(held);
      return;
    }
    held.cancelAlarm = clock.after(Math.min(remainingMs, maxAlarmMs), () => {
      this.#arm(held);
      this.pump();
    });
  }

  #forget(held: Held): void {
    held.cancelAlarm?.();
    this.#members.delete(held);
    this.#due.delete(held);
    this.#host.held.delete(held.effect.key);
  }
}
