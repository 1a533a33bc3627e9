import { randomBytes } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import { isDeepStrictEqual } from "node:util";
import type { Logger } from "pino";
import type { Sandboxes, SandboxSpec } from "../../sandbox/contract.ts";
import { prefixOf } from "../../storage/data-layout.ts";

/** A sandbox's spec, but for its layer. */
export type SpareSpec = Omit<SandboxSpec, "layer">;

interface Spare {
  layer: string;
  isReady: boolean;
}

interface Pool {
  spec: SpareSpec;
  count: number;
  spares: Spare[];
  /** A boot failed, or memory ran short. The next attach or `keep` tries again. */
  isStalled: boolean;
}

/** A boot takes a core, so it waits until the last attach has had its first answer. */
const refillDelayMs = 100;

/** How long the taker of a layer has to claim it, before it counts as litter. */
const claimLimitMs = 60_000;

/** Sandboxes that are booted on an empty layer over a repository's snapshot, ahead of need. */
export class Spares {
  readonly #pools = new Map<string, Pool>();
  readonly #taken = new Set<string>();
  readonly #removals = new Set<Promise<void>>();
  readonly #sandboxes: Sandboxes;
  readonly #folder: string;
  readonly #log: Logger;
  readonly #hasRoom: (count: number) => boolean;
  #lastBoot: Promise<void> = Promise.resolve();
  #refillAt = 0;
  #isFilling = false;
  #isClosed = false;

  constructor(
    sandboxes: Sandboxes,
    folder: string,
    log: Logger,
    hasRoom: (count: number) => boolean,
  ) {
    this.#sandboxes = sandboxes;
    this.#folder = folder;
    this.#log = log;
    this.#hasRoom = hasRoom;
  }

  /** Keeps that many from now on, in place of any that are dead or have another spec. */
  keep(resource: string, spec: SpareSpec, count = 0): void {
    if (this.#isClosed) return;
    const old = this.#pools.get(resource);
    const isUsable = ({ layer, isReady }: Spare): boolean =>
      isDeepStrictEqual(old?.spec, spec) && (!isReady || this.#sandboxes.isRunning(layer));
    const spares = old?.spares.filter(isUsable).slice(0, count) ?? [];
    this.#pools.set(resource, { spec, count, spares, isStalled: false });
    void this.#fill();
    // An attach may be waiting for the first boot, which these removals would slow.
    for (const spare of old?.spares ?? []) {
      if (!spares.includes(spare)) this.#discard(spare, this.#lastBoot);
    }
  }

  ready(resource: string): number {
    const spares = this.#pools.get(resource)?.spares ?? [];
    return spares.filter(({ layer, isReady }) => isReady && this.#sandboxes.isRunning(layer))
      .length;
  }

  /** An unused layer over that snapshot: a spare's if there is one, even one that still boots. */
  take(resource: string, spec: SpareSpec): string {
    const pool = this.#pools.get(resource);
    const spare = pool && isDeepStrictEqual(pool.spec, spec) ? pool.spares.shift() : undefined;
    const layer = spare?.layer ?? this.#newLayer(resource);
    this.#taken.add(layer);
    setTimeout(() => this.#taken.delete(layer), claimLimitMs).unref();
    if (pool) pool.isStalled = false;
    this.#refillAt = performance.now() + refillDelayMs;
    void this.#fill();
    return layer;
  }

  /** Whether a layer is a spare, or was taken so lately that its claim may be on its way. */
  holds(layer: string): boolean {
    return this.#taken.has(layer) || this.#all().some((spare) => spare.layer === layer);
  }

  async drop(resource: string): Promise<void> {
    for (const spare of this.#pools.get(resource)?.spares ?? []) this.#discard(spare);
    this.#pools.delete(resource);
    await Promise.all(this.#removals);
  }

  /** Gives up every spare. The pools fill again at the next attach or `keep`, if there is room. */
  async shed(): Promise<void> {
    for (const pool of this.#pools.values()) {
      for (const spare of pool.spares.splice(0)) this.#discard(spare);
      pool.isStalled = true;
    }
    await Promise.all(this.#removals);
  }

  async close(): Promise<void> {
    this.#isClosed = true;
    await Promise.all([...this.#pools.keys()].map((resource) => this.drop(resource)));
    await Promise.all(this.#removals);
  }

  /** One boot at a time on the whole host, for the pool that has the fewest. */
  async #fill(): Promise<void> {
    if (this.#isFilling) return;
    this.#isFilling = true;
    for (;;) {
      const [neediest] = [...this.#pools]
        .filter(([, { spares, count, isStalled }]) => spares.length < count && !isStalled)
        .sort(([, a], [, b]) => a.spares.length - b.spares.length);
      if (!neediest || !this.#hasRoom(this.#all().length)) break;
      const mustWait = performance.now() < this.#refillAt || this.#sandboxes.booting() > 0;
      if (mustWait) await sleep(refillDelayMs, undefined, { ref: false });
      else {
        this.#lastBoot = this.#boot(...neediest);
        await this.#lastBoot;
      }
    }
    this.#isFilling = false;
  }

  async #boot(resource: string, { spec, spares }: Pool): Promise<void> {
    const spare = { layer: this.#newLayer(resource), isReady: false };
    spares.push(spare);
    try {
      const sandbox = await this.#sandboxes.wake({ ...spec, layer: spare.layer });
      if (!this.#taken.has(spare.layer)) await sandbox.rehearse();
      spare.isReady = true;
    } catch (error) {
      const pool = this.#pools.get(resource);
      if (!pool?.spares.includes(spare)) return;
      this.#log.warn({ err: error, resource }, "A spare sandbox did not boot");
      pool.spares = pool.spares.filter((other) => other !== spare);
      pool.isStalled = true;
      this.#discard(spare);
    }
  }

  #all(): Spare[] {
    return [...this.#pools.values()].flatMap((pool) => pool.spares);
  }

  #discard({ layer }: Spare, after: Promise<void> = Promise.resolve()): void {
    const removal = after
      .then(() => this.#sandboxes.remove(layer))
      .catch((err) => this.#log.warn({ err, layer }, "A spare could not be removed"))
      .finally(() => this.#removals.delete(removal));
    this.#removals.add(removal);
  }

  #newLayer(resource: string): string {
    return prefixOf(this.#folder, resource) + randomBytes(8).toString("hex");
  }
}
