import type { Address } from "../api.ts";
import { BerthError } from "../error.ts";
import { addressKey, describe } from "../input.ts";
import { type Limits, maxJsonChars, recoveryDelayMs } from "../limits.ts";
import type { Clock } from "../ports.ts";
import type { Revision, Stimulus } from "../records.ts";

export interface Answer {
  /** Unset when the actor does not exist. */
  revision: Revision | undefined;
  handled: boolean;
}

export interface Letter {
  stimulus: Stimulus;
  resolve(answer: Answer): void;
  reject(error: unknown): void;
}

/** Letters taken from one mailbox. No other batch has that actor until they are dealt with. */
export interface Bundle {
  key: string;
  address: Address;
  /** The letters that still need an answer. What is left here returns to the mailbox. */
  letters: Letter[];
  /** Set when a turn had to be ended by force. */
  ranAway?: boolean;
  /** Unset if the batch was full before it came to this actor. */
  wasServed?: boolean;
}

interface Mailbox {
  key: string;
  address: Address;
  letters: Letter[];
}

/** Calls `evaluated` when it no longer needs the pool. If it rejects, what is left is retried. */
export type BatchRunner = (bundles: Bundle[], evaluated: () => void) => Promise<void>;

const maxBatchLetters = 512;
/** Leaves room in a batch for other actors, and bounds the snapshots that one actor adds to it. */
const maxBundleLetters = 64;
const maxRunaways = 10_000;
const maxWaitingChars = 32 * maxJsonChars;

export const effectOf = (stimulus: Stimulus): string | undefined =>
  "effect" in stimulus ? stimulus.effect : undefined;

/** Keeps each actor's letters in order, and forms batches over actors. An idle actor has no mailbox. */
export class Mailboxes {
  readonly #boxes = new Map<string, Mailbox>();
  /** Two batches at a time keep the pool busy while the main thread works. */
  readonly #ready = { boxes: new Set<Mailbox>(), free: 2, batchLetters: maxBatchLetters };
  /** Actors whose last turn ran away go one at a time, so that they hold up one thread at most. */
  readonly #suspect = { boxes: new Set<Mailbox>(), free: 1, batchLetters: 1 };
  readonly #runaways = new Set<string>();
  readonly #clock: Clock;
  readonly #limits: Limits;
  readonly #run: BatchRunner;
  #waiting = 0;
  #waitingChars = 0;
  #scheduled = false;
  #closing: { reason: BerthError; drained(): void } | undefined;

  constructor(clock: Clock, limits: Limits, run: BatchRunner) {
    this.#clock = clock;
    this.#limits = limits;
    this.#run = run;
  }

  post(address: Address, stimulus: Stimulus): Promise<Answer> {
    return new Promise((resolve, reject) => {
      if (this.#closing) throw this.#closing.reason;
      const key = addressKey(address);
      let box = this.#boxes.get(key);
      // The outcomes of effects are bounded by their lanes, and are never turned away.
      if (!effectOf(stimulus)) this.#checkRoom(box);
      if (!box) {
        box = { key, address, letters: [] };
        this.#boxes.set(key, box);
        this.#lineUp(box);
        this.#schedule();
      }
      const letter = { stimulus, resolve, reject };
      box.letters.push(letter);
      this.#count([letter], 1);
    });
  }

  /** Refuses new letters, and resolves when the others have their answers. */
  close(reason: BerthError): Promise<void> {
    return new Promise((drained) => {
      this.#closing = { reason, drained };
      if (this.#boxes.size === 0) drained();
    });
  }

  #checkRoom(box: Mailbox | undefined): void {
    if (box && box.letters.length >= this.#limits.mailboxSize) {
      const message = `${box.letters.length} events are waiting for ${describe(box.address)}.`;
      throw new BerthError("mailbox-full", `${message} Send again when some are answered.`);
    }
    if (this.#waiting >= this.#limits.waitingEvents || this.#waitingChars > maxWaitingChars) {
      const message = `${this.#waiting} events are waiting.`;
      throw new BerthError("overloaded", `${message} Send again when some are answered.`);
    }
  }

  #count(letters: Letter[], sign: 1 | -1): void {
    this.#waiting += sign * letters.length;
    for (const letter of letters) this.#waitingChars += sign * sizeOf(letter);
  }

  #schedule(): void {
    if (this.#scheduled) return;
    this.#scheduled = true;
    this.#clock.soon(() => {
      this.#scheduled = false;
      for (const line of [this.#ready, this.#suspect]) {
        while (line.free > 0 && line.boxes.size > 0) {
          void this.#dispatch(line, this.#take(line.boxes, line.batchLetters));
        }
      }
    });
  }

  #take(boxes: Set<Mailbox>, limit: number): Bundle[] {
    const bundles: Bundle[] = [];
    let room = limit;
    const charsBefore = this.#waitingChars;
    for (const box of boxes) {
      const letters = box.letters.splice(0, Math.min(room, bundleLength(box.letters)));
      boxes.delete(box);
      bundles.push({ key: box.key, address: box.address, letters });
      this.#count(letters, -1);
      room -= letters.length;
      if (room === 0 || charsBefore - this.#waitingChars > maxJsonChars) break;
    }
    return bundles;
  }

  async #dispatch(line: { free: number }, bundles: Bundle[]): Promise<void> {
    let holding = true;
    const evaluated = (): void => {
      if (holding) line.free++;
      holding = false;
      if (this.#ready.boxes.size + this.#suspect.boxes.size > 0) this.#schedule();
    };
    line.free--;
    try {
      await this.#run(bundles, evaluated);
    } catch (error) {
      evaluated();
      await this.#recover(bundles, error);
    }
    // Those that had no turn line up first, or a large actor would fill every batch.
    for (const bundle of bundles) if (!bundle.wasServed) this.#release(bundle);
    for (const bundle of bundles) if (bundle.wasServed) this.#release(bundle);
    evaluated();
    if (this.#boxes.size === 0) this.#closing?.drained();
  }

  /** A caller hears of the failure. The outcome of an effect has no caller, and is tried again. */
  async #recover(bundles: Bundle[], error: unknown): Promise<void> {
    for (const bundle of bundles) {
      // The rest of the mailbox fails too, or it would pass the effects left to a successor.
      if (this.#closing) {
        const behind = (this.#boxes.get(bundle.key) as Mailbox).letters.splice(0);
        this.#count(behind, -1);
        bundle.letters.push(...behind);
      }
      bundle.letters = bundle.letters.filter((letter) => {
        if (effectOf(letter.stimulus) && !this.#closing) return true;
        letter.reject(effectOf(letter.stimulus) ? this.#closing?.reason : error);
        return false;
      });
    }
    if (bundles.every((bundle) => bundle.letters.length === 0)) return;
    await new Promise<void>((resolve) => this.#clock.after(recoveryDelayMs, resolve));
  }

  #release({ key, letters, ranAway }: Bundle): void {
    const box = this.#boxes.get(key) as Mailbox;
    box.letters.unshift(...letters);
    this.#count(letters, 1);
    if (ranAway && this.#runaways.has(key)) this.#parkEffects(box);
    if (!ranAway) this.#runaways.delete(key);
    else if (this.#runaways.size < maxRunaways) this.#runaways.add(key);
    if (box.letters.length === 0) this.#boxes.delete(key);
    else this.#lineUp(box);
  }

  /** Each waiting effect holds a slot in a lane that all actors share, and would cost a timeout. */
  #parkEffects({ address, letters }: Mailbox): void {
    const message = `${describe(address)} ran away twice in a row, so this was not tried. Fix its machine, then retry.`;
    const failure = { code: "turn-aborted", message };
    this.#count(letters, -1);
    for (const letter of letters) {
      const effect = effectOf(letter.stimulus);
      if (effect) letter.stimulus = { kind: "park", effect, failure };
    }
    this.#count(letters, 1);
  }

  #lineUp(box: Mailbox): void {
    (this.#runaways.has(box.key) ? this.#suspect : this.#ready).boxes.add(box);
  }
}

function sizeOf({ stimulus }: Letter): number {
  const { event, input, output } = stimulus as Record<string, string | undefined>;
  return (event?.length ?? 0) + (input?.length ?? 0) + (output?.length ?? 0);
}

/** A bundle stops before a repeated idempotency key: the store can answer that one next time. */
function bundleLength(letters: Letter[]): number {
  if (letters.length === 1) return 1;
  const keys = new Set<string>();
  let length = 0;
  let chars = 0;
  for (const letter of letters) {
    const key = letter.stimulus.kind === "event" ? letter.stimulus.key : undefined;
    if (length === maxBundleLetters || chars > maxJsonChars || (key && keys.has(key))) break;
    if (key) keys.add(key);
    chars += sizeOf(letter);
    length++;
  }
  return length;
}
