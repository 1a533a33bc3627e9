import { EventEmitter } from "node:events";
import { Piscina } from "piscina";
import type { Log } from "../../actors/api.ts";
import { BerthError, toFailure } from "../../actors/error.ts";
import { describe } from "../../actors/input.ts";
import type { Evaluator } from "../../actors/ports.ts";
import type { Outcome, Task } from "../../actors/records.ts";
import type { Batch } from "./turn-worker.ts";

/** One thread outruns the main thread; the second serves while the first is stuck or replaced. */
const threads = 2;
/** The watchdog counts looks, not time, so that a pause of the whole process blames no turn. */
const looksPerTimeout = 8;

/** Evaluates turns on a piscina pool, and ends a turn that never would. */
export class TurnPool implements Evaluator {
  readonly #pool: Piscina<Batch, Outcome[][]>;
  readonly #turnTimeoutMs: number;
  readonly #spareCounters: Int32Array[] = [];

  constructor(modules: string[], turnTimeoutMs: number, log: Log) {
    this.#turnTimeoutMs = turnTimeoutMs;
    this.#pool = new Piscina({
      filename: new URL("./turn-worker.js", import.meta.url).href,
      workerData: modules,
      minThreads: threads,
      maxThreads: threads,
      idleTimeout: Number.POSITIVE_INFINITY,
      maxQueue: 16,
      recordTiming: false,
      // Deno cannot end a thread that waits in Atomics.wait.
      atomics: process.versions.deno ? "disabled" : "sync",
      resourceLimits: { maxOldGenerationSizeMb: 1_024, maxYoungGenerationSizeMb: 8 },
    });
    this.#pool.on("error", (err) => log.error({ err }, "A thread of the turn pool failed."));
  }

  /** Resolves when the threads have loaded the machines. */
  async warm(): Promise<void> {
    await Promise.all(Array.from({ length: threads }, () => this.evaluate([])));
  }

  /** A thread that waits in Atomics.wait runs none of V8's own idle work. */
  async collectGarbage(): Promise<void> {
    const pool: Piscina = this.#pool;
    const collect = (): Promise<void> => pool.run(undefined, { name: "collectGarbage" });
    await Promise.all(Array.from({ length: threads }, collect));
  }

  async evaluate(tasks: Task[]): Promise<Outcome[][]> {
    const progress = this.#spareCounters.pop() ?? new Int32Array(new SharedArrayBuffer(4));
    Atomics.store(progress, 0, 0);
    const signal = new EventEmitter();
    let lastSeen = 0;
    let looks = 0;
    const watchdog = setInterval(() => {
      const seen = Atomics.load(progress, 0);
      looks = seen > 0 && seen === lastSeen ? looks + 1 : 0;
      lastSeen = seen;
      if (looks === looksPerTimeout) signal.emit("abort");
    }, this.#turnTimeoutMs / looksPerTimeout);

    let reason: string;
    try {
      const outcomes = await this.#pool.run({ tasks, progress }, { signal });
      this.#spareCounters.push(progress);
      return outcomes;
    } catch (error) {
      const hung = looks >= looksPerTimeout;
      reason = hung ? `it ran for over ${this.#turnTimeoutMs} ms` : toFailure(error).message;
    } finally {
      clearInterval(watchdog);
    }
    return this.#evaluateWithout(tasks, Atomics.load(progress, 0), reason);
  }

  close(): Promise<void> {
    return this.#pool.destroy();
  }

  /** Fails the stimulus that took its thread down. Turns are pure, so the others simply run again. */
  async #evaluateWithout(tasks: Task[], started: number, reason: string): Promise<Outcome[][]> {
    let offset = started - 1;
    for (const [index, task] of started > 0 ? tasks.entries() : []) {
      if (offset >= task.stimuli.length) {
        offset -= task.stimuli.length;
        continue;
      }
      const shortened = { ...task, stimuli: task.stimuli.slice(0, offset) };
      const outcomes = await this.evaluate(tasks.with(index, shortened));
      const message = `A turn of ${describe(task.address)} was ended, and the actor is unchanged: ${reason}.`;
      const own = outcomes[index];
      if (own?.length === offset) own.push({ failure: { code: "turn-aborted", message } });
      return outcomes;
    }
    throw new BerthError("pool-failed", `The turn pool failed (${reason}). Try again.`);
  }
}
