import { BerthError } from "../../../actors/error.ts";

/** Lets a few of each key's calls run at once, and a few more wait. An idle key takes no memory. */
export class Turnstile {
  readonly #lines = new Map<string, { running: number; waiting: (() => void)[] }>();
  readonly #bounds: { running: number; waiting: number };

  constructor(bounds: { running: number; waiting: number }) {
    this.#bounds = bounds;
  }

  async run(key: string, work: () => Promise<void>): Promise<void> {
    const line = this.#lines.get(key) ?? { running: 0, waiting: [] };
    this.#lines.set(key, line);
    if (line.waiting.length >= this.#bounds.waiting) {
      const message = "This thread has too many git requests under way. Wait for them to end.";
      throw new BerthError("door-busy", message);
    }
    if (line.running < this.#bounds.running) line.running++;
    else await new Promise<void>((resolve) => line.waiting.push(resolve));
    try {
      await work();
    } finally {
      const next = line.waiting.shift();
      if (next) next();
      else if (--line.running === 0) this.#lines.delete(key);
    }
  }
}
