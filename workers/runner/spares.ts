import { randomBytes } from "node:crypto";
import { join } from "node:path";
import { isDeepStrictEqual } from "node:util";
import type { Logger } from "pino";
import type { Sandboxes, SandboxSpec } from "../../sandbox/contract.ts";

/** A sandbox's spec, but for its layer. */
export type SpareSpec = Omit<SandboxSpec, "layer">;

interface Spare {
  layer: string;
  isReady: boolean;
}

interface Pool {
  spec: SpareSpec;
  spares: Spare[];
  refill?: NodeJS.Timeout;
}

/** A boot takes a core, so it waits until the attach that took a spare has had its first answer. */
const refillDelayMs = 100;

/** Sandboxes that are booted on an empty layer over a repository's snapshot, ahead of need. */
export class Spares {
  readonly #pools = new Map<string, Pool>();
  readonly #sandboxes: Sandboxes;
  readonly #folder: string;
  readonly #count: number;
  readonly #log: Logger;
  #isClosed = false;

  constructor(sandboxes: Sandboxes, folder: string, count: number, log: Logger) {
    this.#sandboxes = sandboxes;
    this.#folder = folder;
    this.#count = count;
    this.#log = log;
  }

  /** Keeps spares for a repository from now on. Resolves once the first ones are up. */
  async keep(resource: string, spec: SpareSpec): Promise<void> {
    if (this.#isClosed || this.#pools.has(resource)) return;
    const pool: Pool = { spec, spares: [] };
    this.#pools.set(resource, pool);
    await this.#fill(resource, pool);
  }

  ready(resource: string): number {
    return this.#pools.get(resource)?.spares.filter((spare) => spare.isReady).length ?? 0;
  }

  /** An unused layer over that snapshot: a spare's if there is one, even one that still boots. */
  take(resource: string, spec: SpareSpec): string {
    const pool = this.#pools.get(resource);
    if (!pool || !isDeepStrictEqual(pool.spec, spec)) return this.#newLayer();
    clearTimeout(pool.refill);
    pool.refill = setTimeout(() => void this.#fill(resource, pool), refillDelayMs);
    return pool.spares.shift()?.layer ?? this.#newLayer();
  }

  async drop(resource: string): Promise<void> {
    const pool = this.#pools.get(resource);
    if (!pool) return;
    this.#pools.delete(resource);
    clearTimeout(pool.refill);
    await Promise.all(pool.spares.splice(0).map(({ layer }) => this.#sandboxes.remove(layer)));
  }

  async close(): Promise<void> {
    this.#isClosed = true;
    await Promise.all([...this.#pools.keys()].map((resource) => this.drop(resource)));
  }

  /** One boot at a time. After one that fails, the next attach tries again. */
  async #fill(resource: string, pool: Pool): Promise<void> {
    while (this.#pools.get(resource) === pool && pool.spares.length < this.#count) {
      const layer = this.#newLayer();
      const spare = { layer, isReady: false };
      pool.spares.push(spare);
      try {
        await this.#sandboxes.wake({ ...pool.spec, layer });
        spare.isReady = true;
      } catch (error) {
        this.#log.warn({ err: error, resource }, "A spare sandbox did not boot");
        if (!pool.spares.includes(spare)) return;
        pool.spares = pool.spares.filter((other) => other !== spare);
        return this.#sandboxes.remove(layer).catch((err) => this.#log.warn({ err, layer }));
      }
    }
  }

  #newLayer(): string {
    return join(this.#folder, randomBytes(8).toString("hex"));
  }
}
