import { setImmediate } from "node:timers/promises";

export const startOfTime = Date.UTC(2030, 0, 1);

/** Virtual time: a list of callbacks, run one at a time, each with the promises that it settles. */
export class Timeline {
  now = startOfTime;
  /** The next one is last. */
  #tasks = [];
  #scheduled = 0;

  schedule(process, delayMs, run) {
    const dueAt = this.now + delayMs;
    const task = { at: dueAt, dueAt, order: this.#scheduled++, process, run };
    this.#insert(task);
    return () => {
      task.run = undefined;
    };
  }

  async runUntil(isOver) {
    while (!isOver() && this.#tasks.length > 0) {
      const task = this.#tasks.pop();
      if (!task.run || !task.process.isAlive) continue;
      if (task.at < task.process.pausedUntil) {
        task.at = task.process.pausedUntil;
        this.#insert(task);
        continue;
      }
      this.now = task.at;
      task.run();
      // In-memory libSQL is synchronous behind its promises, so this leaves nothing half done.
      await setImmediate();
    }
  }

  /** Runs all that falls due in that time. */
  async advance(delayMs) {
    const end = this.now + delayMs;
    await setImmediate();
    await this.runUntil(() => this.#tasks.at(-1)?.at > end);
    this.now = end;
  }

  #insert(task) {
    const isLater = (other) =>
      (other.at - task.at || other.dueAt - task.dueAt || other.order - task.order) > 0;
    this.#tasks.splice(this.#tasks.findLastIndex(isLater) + 1, 0, task);
  }
}

/** The runtime's `Clock`, for one process. A dead one hears nothing more; a paused one hears late. */
export class Process {
  isAlive = true;
  pausedUntil = 0;
  #timeline;

  constructor(timeline) {
    this.#timeline = timeline;
  }

  now() {
    return this.#timeline.now;
  }

  after(delayMs, run) {
    return this.#timeline.schedule(this, delayMs, run);
  }

  soon(run) {
    this.after(0, run);
  }

  sleep(delayMs) {
    return new Promise((resolve) => this.after(delayMs, resolve));
  }
}
