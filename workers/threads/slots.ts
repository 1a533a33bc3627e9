import type { Clock } from "../../actors/ports.ts";
import type { BindingContext, Thread } from "../../machines/binding/context.ts";
import {
  holderOf,
  newOccupant,
  type Occupant,
  reservedUntil,
  residentFull,
  type SlotHolder,
  type Why,
} from "./occupant.ts";
import type { ThreadOptions } from "./options.ts";

/** Gives a hold back. Safe to repeat. */
export type Leave = () => void;

interface Waiter extends Thread {
  resident: number;
  admit(): void;
}

/** For each slot of a resident. A longer line could not be served within the wait. */
const waitersPerSlot = 64;

/**
 * Which threads are active on each resident: those with a call or a command in flight, or a live
 * run. It lives in memory, so that a command commits nothing.
 */
export class Slots {
  readonly #options: ThreadOptions;
  readonly #clock: Clock;
  /** By repository, then by thread. */
  readonly #occupants = new Map<string, Map<string, Occupant>>();
  readonly #line = new Set<Waiter>();
  #cancelLapse: (() => void) | undefined;
  #placements = 0;

  constructor(options: ThreadOptions, clock: Clock) {
    this.#options = options;
    this.#clock = clock;
  }

  /** The resident with the fewest active threads, then the fewest recent ones, then each in turn. */
  leastLoaded(resource: string, residents: number[]): number {
    const first = this.#placements++ % residents.length;
    const loads = [...residents.slice(first), ...residents.slice(0, first)].map((resident) => ({
      resident,
      busy: this.#active(resource, resident).length + this.#waiting(resource, resident),
      recent: this.#on(resource, resident).length,
    }));
    return loads.sort((a, b) => a.busy - b.busy || a.recent - b.recent)[0]?.resident ?? 1;
  }

  /** Holds the thread's slot, after waiting in line if it has none. Throws `resident-full`. */
  async take(thread: Thread, resident: number, why: Why): Promise<Leave> {
    const { resource, threadKey } = thread;
    const { activeThreads, slotWaitMs } = this.#options;
    this.#advance();
    if (this.#fits(thread, resident)) return this.hold(thread, resident, why);
    if (this.#waiting(resource, resident) >= waitersPerSlot * activeThreads) {
      throw residentFull(resource, resident, this.workload(resource));
    }
    return new Promise((resolve, reject) => {
      const cancel = this.#clock.after(slotWaitMs, () => {
        this.#line.delete(waiter);
        reject(residentFull(resource, resident, this.workload(resource)));
        this.#advance();
      });
      const admit = (): void => {
        cancel();
        resolve(this.hold(thread, resident, why));
      };
      const waiter = { resource, threadKey, resident, admit };
      this.#line.add(waiter);
      this.#advance();
    });
  }

  /** Holds it without asking, for work that is already under way. */
  hold(thread: Thread, resident: number, why: Why): Leave {
    const occupant = this.#occupant(thread, resident);
    const hold = { why };
    if (!this.#isActive(occupant)) Object.assign(occupant, { resident, since: this.#clock.now() });
    occupant.holds.add(hold);
    occupant.usedAt = this.#clock.now();
    return () => {
      if (!occupant.holds.delete(hold)) return;
      occupant.usedAt = this.#clock.now();
      this.#advance();
    };
  }

  /** Follows what a binding has committed. */
  note(binding: BindingContext): void {
    const { resident, workspace, run } = binding;
    const occupant =
      workspace && run ? this.#occupant(binding, resident ?? 1) : this.#find(binding);
    if (!occupant) return;
    occupant.run = workspace ? run : null;
    occupant.usedAt = Math.max(occupant.usedAt, binding.usedAt);
    occupant.since ||= binding.usedAt;
    if (!workspace) occupant.isAwake = false;
    this.#advance();
  }

  noteSandbox(thread: Thread, isAwake: boolean): void {
    const occupant = this.#find(thread);
    if (occupant) occupant.isAwake = isAwake;
  }

  /** The last call on a thread; null if it was long ago. */
  usedAt(thread: Thread): number | null {
    const occupant = this.#find(thread);
    if (!occupant) return null;
    const isCalled = [...occupant.holds].some(({ why }) => why !== "attach");
    return isCalled ? this.#clock.now() : occupant.usedAt;
  }

  workload(resource: string): SlotHolder[] {
    return this.#active(resource)
      .sort((a, b) => a.since - b.since)
      .map(holderOf);
  }

  /** Picks the idlest threads whose sandboxes must stop, so that no more run than there are slots. */
  takeSurplus(resource: string, resident: number): Thread[] {
    const awake = this.#on(resource, resident).filter(({ isAwake }) => isAwake);
    const surplus = awake
      .filter((occupant) => !this.#isActive(occupant))
      .sort((a, b) => a.usedAt - b.usedAt)
      .slice(0, Math.max(awake.length - this.#options.activeThreads, 0));
    for (const occupant of surplus) occupant.isAwake = false;
    return surplus;
  }

  /** Of every repository, the threads whose sandboxes run with no call in them. */
  takeUnused(): Thread[] {
    const all = [...this.#occupants.keys()].flatMap((resource) => this.#on(resource));
    const unused = all.filter(({ isAwake, holds }) => isAwake && holds.size === 0);
    for (const occupant of unused) occupant.isAwake = false;
    return unused;
  }

  /** Admits those who now fit, in order, and wakes again when the next run lapses. */
  #advance(): void {
    this.#cancelLapse?.();
    let lapsesAt = Number.POSITIVE_INFINITY;
    const full = new Map<string, Occupant[]>();
    for (const waiter of this.#line) {
      const { resource, resident } = waiter;
      const key = `${resource} ${resident}`;
      if (full.has(key) ? this.#isActive(this.#find(waiter)) : this.#fits(waiter, resident)) {
        this.#line.delete(waiter);
        waiter.admit();
      } else if (!full.has(key)) full.set(key, this.#active(resource, resident));
    }
    for (const occupant of [...full.values()].flat()) {
      if (occupant.holds.size > 0) continue;
      lapsesAt = Math.min(lapsesAt, reservedUntil(occupant, this.#options.sandboxIdleMs));
    }
    const delayMs = lapsesAt - this.#clock.now();
    if (delayMs < this.#options.slotWaitMs) {
      this.#cancelLapse = this.#clock.after(delayMs, () => this.#advance());
    }
  }

  #fits(thread: Thread, resident: number): boolean {
    if (this.#isActive(this.#find(thread))) return true;
    return this.#active(thread.resource, resident).length < this.#options.activeThreads;
  }

  #isActive(occupant: Occupant | undefined): boolean {
    if (!occupant) return false;
    if (occupant.holds.size > 0) return true;
    return this.#clock.now() < reservedUntil(occupant, this.#options.sandboxIdleMs);
  }

  #active(resource: string, resident?: number): Occupant[] {
    return this.#on(resource, resident).filter((occupant) => this.#isActive(occupant));
  }

  #waiting(resource: string, resident: number): number {
    return [...this.#line].filter((one) => one.resource === resource && one.resident === resident)
      .length;
  }

  /** Forgets, on the way, those whose bindings by now know all there is to know. */
  #on(resource: string, resident?: number): Occupant[] {
    const occupants = this.#occupants.get(resource);
    const longAgo = this.#clock.now() - 2 * this.#options.sandboxIdleMs;
    const found: Occupant[] = [];
    for (const occupant of occupants?.values() ?? []) {
      const isPast = occupant.usedAt < longAgo && !occupant.isAwake && !this.#isActive(occupant);
      if (isPast) occupants?.delete(occupant.threadKey);
      else if (occupant.resident === (resident ?? occupant.resident)) found.push(occupant);
    }
    return found;
  }

  #find({ resource, threadKey }: Thread): Occupant | undefined {
    return this.#occupants.get(resource)?.get(threadKey);
  }

  #occupant(thread: Thread, resident: number): Occupant {
    const occupants = this.#occupants.get(thread.resource) ?? new Map<string, Occupant>();
    const occupant = this.#find(thread) ?? newOccupant(thread, resident);
    this.#occupants.set(thread.resource, occupants.set(thread.threadKey, occupant));
    return occupant;
  }
}
