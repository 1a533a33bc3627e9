import { BerthError } from "#berth/actors/error";
import { Origin } from "./forge.ts";

/** A failure that the simulator made. Like any plain error, it lets a step be tried again. */
export class Injected extends Error {}

/** All that outlives a generation: the forge, the disk and the sandboxes. */
export class Host {
  /** By resource: its `origin` at the forge, and its `mirror`, `trees`, `archives` and `spares`. */
  repositories = new Map();
  /** By workspace id: `resource`, `lowers`, `work`, `copied`, `sandbox`, `isClaimed`, `isReady`, `isLost`. */
  layers = new Map();
  /** By id, each with the `work` that it holds. */
  salvages = new Map();
  /** Work that its owner chose to drop, or that the disk lost. */
  #forfeited = new Set();
  #spells = new Map();

  constructor(world, cluster, resources) {
    this.world = world;
    this.cluster = cluster;
    for (const resource of resources) {
      const files = { mirror: null, trees: new Set(), archives: new Set(), spares: null };
      this.repositories.set(resource, { origin: new Origin(world.random), ...files });
    }
  }

  of({ resource }) {
    return this.repositories.get(resource);
  }

  claims(resource) {
    return [...this.layers.values()].filter(
      (layer) => layer.isClaimed && layer.resource === (resource ?? layer.resource),
    );
  }

  forfeit({ work }) {
    for (const name of work) this.#forfeited.add(name);
  }

  /** A layer's work is about to go. For its `copies` another layer will do, in place of a salvage. */
  checkKept(remover, layer, copies = layer.copied ?? []) {
    const others = this.claims().filter((other) => other !== layer && !other.isDisposable);
    const isIn = (holders, name) => holders.some(({ work }) => work.includes(name));
    const lost = layer.work.filter(
      (name) =>
        !this.#forfeited.has(name) &&
        !isIn([...this.salvages.values()], name) &&
        !(copies.includes(name) && isIn(others, name)),
    );
    this.world.check("unsalvaged", lost.length === 0, `${remover} took ${lost} with ${layer.id}`);
  }

  /** Begins a fault that lasts, at most until the storm ends. */
  afflict(fault, durationMs) {
    this.#spells.set(fault, this.world.elapsedMs + durationMs);
  }

  suffers(fault) {
    return this.world.isStormy && this.world.elapsedMs < this.#spells.get(fault);
  }

  /** The committed views of a machine's actors, read from the store without the runtime. */
  async records(machine, idPrefix = "") {
    const query = { machine, labels: [], idPrefix, after: "", limit: 100 };
    const rows = await this.cluster.store.list(query);
    return rows.map(({ id, record }) => ({ id, ...JSON.parse(record.view) }));
  }

  /** How one generation reaches the host. */
  accessFor(generation) {
    const { world } = this;
    const { random } = world;
    // The data folder's lock keeps a generation that has been replaced away from the disk.
    const hasLock = () => this.cluster.owner === generation;

    /** Takes a moment, and does not fail by itself. */
    const look = async (read, delayMs = world.latency()) => {
      await generation.sleep(delayMs);
      if (!hasLock()) throw new Injected("The lock is lost.");
      return read();
    };

    /** Takes time, and may fail before its work or after it. */
    const act = async (name, signal, work) => {
      const isSlow = world.strikes("step-slow", name);
      await look(() => signal?.throwIfAborted(), isSlow ? random.spread(world.stormMs) : undefined);
      // An onboard is six steps in a row, and no thread can attach until one gets through.
      const fails =
        this.suffers("host-broken") || (random.chance(0.2) && world.strikes("step-failed", name));
      const result = fails && random.chance(0.5) ? undefined : await work?.();
      await generation.sleep(world.latency());
      if (!fails) return result;
      const code = random.pick(["exec-lost", "command-failed", "command-failed", undefined]);
      throw code ? new BerthError(code, name) : new Injected(name);
    };
    return { hasLock, look, act };
  }
}
