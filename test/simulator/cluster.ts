import { bindHandlers } from "#berth/actors/effects/handlers";
import { BerthError } from "#berth/actors/error";
import { defaultLimits } from "#berth/actors/limits";
import { startRuntime } from "#berth/actors/runtime";
import { openStore } from "#berth/storage/actors/store";
import { FaultyQueue, faultyEvaluator, faultyStore } from "./ports.ts";
import { Process } from "./timeline.ts";

/** How often in a storm a fault may strike that has nothing to do with a commit. */
const upsetsPerStorm = 5;

/** One life of the server. */
class Generation extends Process {
  /** Set once it has started. */
  actors;
  #callers = new Set();

  constructor(timeline, name) {
    super(timeline);
    this.name = name;
  }

  /** Runs `work` in this process. The caller gets `crashed` if the process dies first. */
  run(work) {
    return new Promise((resolve, reject) => {
      if (!this.isAlive) return reject(this.#crashed());
      this.#callers.add(reject);
      this.soon(() => work(this).then(resolve, reject));
    });
  }

  kill() {
    this.isAlive = false;
    for (const reject of this.#callers) reject(this.#crashed());
  }

  #crashed() {
    return new BerthError("crashed", `${this.name} died.`);
  }
}

/** The generations that share one database and one queue, and all that befalls them. */
export class Cluster {
  generations = [];
  /** The last to have opened the store, and that store without its faults. */
  owner;
  store;
  /** The one boundary at which to crash for certain. */
  crashAt;
  #boundaries = 0;
  #world;
  #parts;
  #queue;
  #limits;

  /** `parts` has `database`, `catalog`, `stepsFor(generation, started)`, `sabotage` and `crashAt`. */
  constructor(world, parts) {
    this.#world = world;
    this.#parts = parts;
    this.crashAt = parts.crashAt;
    this.#queue = new FaultyQueue(world);
    this.#limits = { ...defaultLimits, ...(world.random.chance(0.2) && { mailboxSize: 3 }) };
    this.#launch();
    this.#upset();
  }

  get newest() {
    return this.generations.at(-1);
  }

  /** Returns only if the process goes on, and when it does. */
  async atBoundary(generation, side) {
    const world = this.#world;
    const canClose = side === "before" && generation.actors && !generation.isClosing;
    if (canClose && world.strikes("shutdown-before-commit", generation.name)) {
      this.shutDown(generation, () => this.#end(generation));
    }
    const isChosen = ++this.#boundaries === this.crashAt;
    if (isChosen || world.strikes(`crash-${side}-commit`, generation.name)) this.#end(generation);
    else if (world.strikes(`pause-${side}-commit`, generation.name)) this.#pause(generation);
    else return;
    await generation.sleep(0);
  }

  #upset() {
    const { newest } = this;
    const { isStormy, outside, random, stormMs } = this.#world;
    if (!isStormy) return;
    outside.after(random.between(0, (2 * stormMs) / upsetsPerStorm), () => this.#upset());
    const strikes = (fault) => this.#world.strikes(fault, newest.name);
    if (strikes("queue-flushed")) this.#queue.flush();
    if (!newest.actors || newest.isClosing) return;
    if (strikes("crash")) this.#end(newest);
    else if (strikes("shutdown")) this.shutDown(newest, () => this.#end(newest));
    else if (strikes("pause")) this.#pause(newest);
    else if (strikes("overlap")) this.#supersede(newest);
  }

  shutDown(generation, then) {
    generation.isClosing = true;
    this.#world.spawn(`the shutdown of ${generation.name}`, async () => {
      await generation.run(({ actors }) => actors.close()).catch(ignoreCrash);
      then?.();
    });
  }

  #end(generation) {
    if (!generation.isAlive) return;
    this.#world.note(() => `${generation.name}: ends`);
    generation.kill();
    if (generation === this.newest) this.#launch();
  }

  #pause(generation) {
    const { random } = this.#world;
    generation.pausedUntil = generation.now() + random.spread(20_000);
    if (random.chance(0.8)) this.#supersede(generation);
  }

  /** The old one is told nothing, and lives on for a while after it wakes. */
  #supersede(generation) {
    if (generation !== this.newest) return;
    this.#launch();
    generation.after(this.#world.random.between(20_000, 60_000), () => this.#end(generation));
  }

  #launch() {
    const world = this.#world;
    const generation = new Generation(world.timeline, `g${this.generations.length + 1}`);
    this.generations.push(generation);
    generation.after(world.random.spread(Math.min(world.stormMs / 5, 2_000)), () => {
      this.#start(generation).catch((error) =>
        error.code === "storage-failed" ? this.#end(generation) : world.blame(error),
      );
    });
  }

  async #start(generation) {
    const world = this.#world;
    const { database, catalog, stepsFor, sabotage } = this.#parts;
    const broken = (port, real) => sabotage?.[port]?.(real) ?? real;
    const versions = new Map([...catalog.machines].map(([name, { version }]) => [name, version]));
    this.store = await openStore(broken("database", database), versions);
    this.owner = generation;
    world.count("generations");
    world.note(() => `${generation.name}: opens the store`);

    const started = new Promise((resolve) => {
      generation.onStart = resolve;
    });
    const log = (_fields, message) => world.note(() => `${generation.name}: logs "${message}"`);
    generation.actors = await startRuntime({
      catalog,
      handlers: bindHandlers(catalog, stepsFor(generation, started)),
      store: faultyStore(world, this, generation, broken("store", this.store)),
      queue: this.#queue.portFor(generation),
      evaluator: broken("evaluator", faultyEvaluator(world, generation, catalog)),
      clock: generation,
      random: () => world.random.next(),
      limits: this.#limits,
      log: { warn: log, error: log },
    });
    generation.onStart(generation.actors);
  }
}

function ignoreCrash(error) {
  if (error.code !== "crashed") throw error;
}
