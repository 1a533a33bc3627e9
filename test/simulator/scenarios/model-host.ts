import { BerthError } from "berth-runtime/actors";

const commands = { install: "install", build: "build" };
const recipeAt = (sha) => ({ lockfileHash: sha === "c2" ? "c1" : sha, commands, tool: null });

/** The runner's disk, as a model: layers, the work that threads wrote in them, and the archive. */
export class ModelHost {
  /** By workspace id, the names of the writes that no salvage holds. */
  layers = new Map();
  salvages = [];
  /** The id of the snapshot that is on disk. */
  snapshot;
  #world;
  #cluster;

  constructor(world, cluster) {
    this.#world = world;
    this.#cluster = cluster;
  }

  /** The `Runner` of one generation, and `write` for a thread's calls. */
  runnerFor(generation) {
    const world = this.#world;
    const { layers, salvages } = this;
    const closed = new Set();
    // The data folder's lock keeps a generation that has been replaced away from the disk.
    const hasLock = () => this.#cluster.owner === generation;

    /** A step takes time, and may fail before its work or after it. A salvage ends with its work. */
    const act = async (name, job, work) => {
      const { random } = world;
      const isSlow = world.strikes("step-slow", name);
      await generation.sleep(isSlow ? random.spread(world.stormMs) : world.latency());
      job?.signal.throwIfAborted();
      if (!hasLock()) throw new Error("The lock is lost.");
      // An onboard is five steps in a row, and no thread can attach until one gets through.
      const isSpared = job?.address.machine === "resident" && random.chance(0.8);
      const fails = !isSpared && world.strikes("step-failed", name);
      const result = fails && (name === "salvage" || random.chance(0.5)) ? undefined : work?.();
      await generation.sleep(world.latency());
      if (!fails) return result;
      const code = random.pick(["exec-lost", "command-failed", undefined]);
      throw code ? new BerthError(code, name) : new Error(name);
    };
    const checkSaved = (id, remover) => {
      const work = layers.get(id) ?? [];
      world.check("unsalvaged", work.length === 0, `${remover} took ${id}, which held ${work}`);
    };
    const tip = { ref: "main", sha: "c1", ...recipeAt("c1") };
    const arrival = ({ target }) => ({ ...target, recipe: recipeAt(target.sha) });

    const provisioner = {
      cloneMirror: (_, job) => act("cloneMirror", job, () => tip),
      checkOut: (_, job) => act("checkOut", job),
      run: (name, _, job) => act(name, job),
      sealSnapshot: (_, job) =>
        act("sealSnapshot", job, () => {
          this.snapshot = job.key;
          return { ...tip, id: job.key };
        }),
      removeFiles: () =>
        act("removeFiles", undefined, () => {
          for (const id of layers.keys()) checkSaved(id, "The snapshot's removal");
          this.snapshot = undefined;
        }),
    };
    const workspaces = {
      claimLayer: ({ id, snapshot }, job) =>
        act("claimLayer", job, () => {
          if (snapshot.id !== this.snapshot) throw new Error("There is nothing to mount.");
          layers.set(id, layers.get(id) ?? []);
        }),
      checkOut: (move, job) => act("checkOut", job, () => arrival(move)),
      advance: (move, job) =>
        act("advance", job, () => (layers.get(move.workspace.id)?.length ? null : arrival(move))),
      restore: (_, __, job) => act("restore", job),
      async salvage({ workspace: { id } }, job) {
        closed.add(id);
        const save = () => {
          if (layers.get(id)?.splice(0).length > 0) salvages.push(id);
          return salvages.includes(id) ? { id } : null;
        };
        return act("salvage", job, save).catch((error) => {
          closed.delete(id);
          throw error;
        });
      },
      removeLayer: ({ id }) =>
        act("removeLayer", undefined, () => {
          checkSaved(id, "removeLayer");
          layers.delete(id);
        }),
    };
    const write = ({ id }, name) => {
      if (!hasLock() || closed.has(id) || !layers.has(id)) return;
      layers.get(id).push(name);
      world.count("workspace writes");
      world.note(() => `${name}: writes in ${id}`);
    };
    const dependencies = { reconcile: (_, job) => act("install", job, () => []) };
    return { provisioner, dependencies, workspaces, write };
  }
}
