import { Random } from "./random.ts";
import { Process, startOfTime, Timeline } from "./timeline.ts";

/** The chance of each fault at each opportunity, in the seeds that are hardest on it. */
export const faultRates = {
  "crash-before-commit": 0.06,
  "crash-after-commit": 0.06,
  "pause-before-commit": 0.04,
  "pause-after-commit": 0.04,
  "shutdown-before-commit": 0.06,
  crash: 0.15,
  shutdown: 0.15,
  pause: 0.15,
  overlap: 0.15,
  "write-failed": 0.3,
  "read-failed": 0.2,
  "pool-failed": 0.2,
  "job-lost": 0.5,
  "job-late": 0.5,
  "job-doubled": 0.5,
  "queue-flushed": 0.3,
  "step-failed": 0.5,
  "step-slow": 0.3,
  "salvage-failed": 0.7,
  "forge-down": 0.3,
  "head-broken": 0.5,
  "host-broken": 0.3,
  "disk-full": 0.3,
  "memory-short": 0.2,
  "snapshot-lost": 0.4,
  "archive-lost": 0.4,
  "layer-lost": 0.5,
};

/** More than the 4,096 timers or messages that a lane holds, so some must come from the store. */
export const floodSize = 4_200;
/** A flood costs as much as a hundred other seeds. */
export const seedsPerFlood = 250;

/** One run's time, chance, faults and verdict. */
export class World {
  timeline = new Timeline();
  /** The process of the clients and of the simulator itself, which nothing stops. */
  outside = new Process(this.timeline);
  /** How often each fault struck, and each notable thing happened. */
  counts = {};
  /** The states that the logs show, as dotted paths from the machine. */
  states = new Set();
  /** The names of the tasks that have to end before the run can. */
  unfinished = [];
  isStormy = true;
  violation;
  #rates = {};
  #trace;

  constructor(seed, { isCalm, trace }) {
    this.random = new Random(seed);
    this.#trace = trace;
    this.isFlooded = seed % seedsPerFlood === 0;
    /** Clients spread their work over this long, and faults strike for at least as long. */
    this.stormMs = this.random.pick([500, 3_000, 10_000, 100_000]);
    this.latencyMs = this.random.pick([1, 10, 60]);
    // Each seed leaves some faults out, since a frequent one hides what a rare one would show.
    for (const [fault, rate] of Object.entries(faultRates)) {
      this.#rates[fault] = isCalm ? 0 : rate * this.random.pick([0, 0, 0.3, 1]);
    }
  }

  get elapsedMs() {
    return this.timeline.now - startOfTime;
  }

  strikes(fault, subject) {
    if (!this.isStormy || !this.random.chance(this.#rates[fault])) return false;
    this.count(fault);
    this.note(() => `${subject}: FAULT ${fault}`);
    return true;
  }

  count(name, amount = 1) {
    this.counts[name] = (this.counts[name] ?? 0) + amount;
  }

  /** `describe` runs only in a traced run, so it must not draw a random number. */
  note(describe) {
    this.#trace?.(`${String(this.elapsedMs).padStart(7)} ${describe()}`);
  }

  /** The first invariant that does not hold ends the run. */
  check(invariant, holds, message) {
    if (holds || this.violation) return;
    this.violation = { invariant, message };
    this.note(() => `VIOLATION ${invariant}: ${message}`);
  }

  blame = (error) => this.check("error", false, error?.stack ?? String(error));

  spawn(name, work) {
    this.unfinished.push(name);
    work().then(() => this.unfinished.splice(this.unfinished.indexOf(name), 1), this.blame);
  }

  /** A client that acts `times` times, one after another, spread over the storm. */
  client(name, times, act) {
    this.spawn(name, async () => {
      for (let turn = 0; turn < times; turn++) {
        const gapMs = this.random.between(0, Math.ceil((2 * this.stormMs) / times));
        await this.outside.sleep(this.random.chance(0.3) ? 0 : gapMs);
        await act(`${name}.${turn}`, turn);
      }
    });
  }

  latency() {
    return this.random.spread(this.latencyMs);
  }
}
