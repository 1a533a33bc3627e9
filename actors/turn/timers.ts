import type { AnyEventObject } from "xstate";
import type { ActorTree, Path, Ref, Scheduler } from "./xstate.ts";

/** A delayed event, as its actor's record holds it. */
export interface Timer<Actor = Path | null> {
  key: string;
  dueAt: number;
  /** The name that `cancel` knows it by. */
  id?: string;
  source: Actor;
  target: Actor;
  event: AnyEventObject;
}

/** Stands in for XState's scheduler during a turn, and keeps timers as data. */
export class Timers implements Scheduler {
  #pending: Timer<Ref | undefined>[] = [];
  readonly #now: number;
  readonly #newKey: () => string;

  constructor(now: number, newKey: () => string) {
    this.#now = now;
    this.#newKey = newKey;
  }

  restore(tree: ActorTree, stored: Timer[]): void {
    this.#pending = stored.map((timer) => {
      const source = tree.find(timer.source);
      tree.revive(timer.event, source ?? tree.root);
      return { ...timer, source, target: tree.find(timer.target) };
    });
  }

  persist(tree: ActorTree): Timer[] {
    return this.#pending.map((timer) => ({
      ...timer,
      source: timer.source ? tree.pathOf(timer.source) : null,
      target: timer.target ? tree.pathOf(timer.target) : null,
    }));
  }

  take(key: string): Timer<Ref | undefined> | undefined {
    const taken = this.#pending.find((timer) => timer.key === key);
    this.#pending = this.#pending.filter((timer) => timer !== taken);
    return taken;
  }

  schedule(source: Ref, target: Ref, event: AnyEventObject, delayMs: number, id?: string): void {
    // As in XState, an id that is used again names the newer timer, and the older one still fires.
    for (const timer of this.#pending) {
      if (timer.source === source && timer.id === id) timer.id = undefined;
    }
    const dueAt = Math.min(this.#now + Math.ceil(Math.max(delayMs, 0)), Number.MAX_SAFE_INTEGER);
    this.#pending.push({ key: this.#newKey(), dueAt, id, source, target, event });
  }

  cancel(source: Ref, id: string): void {
    this.#pending = this.#pending.filter((timer) => timer.source !== source || timer.id !== id);
  }

  cancelAll(source: Ref): void {
    this.#pending = this.#pending.filter((timer) => timer.source !== source);
  }
}
