import { BerthError } from "#berth/actors/error";
import { evaluateTasks } from "#berth/actors/turn/evaluate";

const writes = new Set(["commit", "unpark", "prune"]);

/** The real store behind a slow and failing line. Calls keep their order, as on its thread. */
export function faultyStore(world, cluster, generation, store) {
  const { name } = generation;

  async function read(method, args) {
    if (world.strikes("read-failed", name)) throw new BerthError("storage-failed", "No read.");
    return store[method](...args).catch(world.blame);
  }

  async function write(method, args) {
    await cluster.atBoundary(generation, "before");
    if (world.strikes("write-failed", name)) throw new BerthError("storage-failed", "No write.");
    const result = await store[method](...args).catch((error) => {
      // Any other refusal, such as of a constraint, must not pass for an injected failure.
      if (error.code === "fenced") world.count("writes fenced");
      else world.blame(error);
      world.note(() => `${name}: ${method} refused, ${error.message}`);
      throw error;
    });
    world.count("writes");
    world.note(() => `${name}: ${method} ${method === "commit" ? describe(args[0]) : result}`);
    world.check("stale-commit", cluster.owner === generation, `${name} wrote after a takeover`);
    await cluster.atBoundary(generation, "after");
    return result;
  }

  let last = Promise.resolve();
  const call = (method, args) => {
    const isEmpty = method === "commit" && Object.values(args[0]).every((rows) => !rows.length);
    const result = last.then(async () => {
      await generation.sleep(world.latency());
      try {
        return await (writes.has(method) && !isEmpty ? write : read)(method, args);
      } finally {
        await generation.sleep(world.latency());
      }
    });
    last = result.catch(() => {});
    return result;
  };
  return new Proxy(store, {
    get: (_, key) => (typeof store[key] === "function" ? (...args) => call(key, args) : store[key]),
  });
}

function describe({ turns, settled, revised, parked }) {
  const lines = [
    ...turns.flatMap(({ address, turn: { record, event, started, ended } }) => [
      `${address.machine}/${address.id} #${record.seq} ${event.slice(0, 160)}`,
      `  is ${JSON.stringify(JSON.parse(record.view).value)}`,
      ...started.map(({ kind, name, key }) => `  starts ${kind} ${name} as ${key}`),
      ...ended.map((key) => `  ends ${key}`),
    ]),
    ...settled.map((key) => `settles ${key}`),
    ...revised.map(({ key, attempt }) => `revises ${key}, attempt ${attempt}`),
    ...parked.map(({ key, failure }) => `parks ${key}, ${failure.code}`),
  ];
  return lines.map((line) => `\n${" ".repeat(12)}${line}`).join("");
}

/** Real turns, without the threads. Batches may end in any order. */
export function faultyEvaluator(world, generation, catalog) {
  return {
    async evaluate(tasks) {
      await generation.sleep(world.latency());
      if (world.strikes("pool-failed", generation.name)) {
        throw new BerthError("pool-failed", "No thread.");
      }
      return evaluateTasks(catalog, tasks);
    },
  };
}

/** One queue for all generations: a job goes to any that is alive, whichever added it. */
export class FaultyQueue {
  #world;
  #consumers = [];
  #flushes = 0;

  constructor(world) {
    this.#world = world;
  }

  portFor(generation) {
    return {
      add: (key) => this.#add(key),
      consume: (onJob, onLoss) => this.#consumers.push({ generation, onJob, onLoss }),
    };
  }

  /** Loses every job on its way, and says so. */
  flush() {
    this.#flushes++;
    for (const { generation, onLoss } of this.#consumers) generation.soon(onLoss);
  }

  #add(key) {
    const world = this.#world;
    if (world.strikes("job-lost", key)) return;
    const lateMs = () => world.random.spread(10_000);
    this.#deliver(key, world.strikes("job-late", key) ? lateMs() : world.latency());
    if (world.strikes("job-doubled", key)) this.#deliver(key, lateMs());
  }

  #deliver(key, delayMs) {
    const { outside, random } = this.#world;
    const flushes = this.#flushes;
    outside.after(delayMs, () => {
      if (flushes !== this.#flushes) return;
      const consumer = random.pick(this.#consumers.filter(({ generation }) => generation.isAlive));
      consumer?.generation.soon(() => consumer.onJob(key));
    });
  }
}
