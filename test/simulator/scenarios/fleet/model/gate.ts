import { BerthError } from "#berth/actors/error";
import { restoreTrees } from "./snapshots.ts";

/** A sandbox outlives generations. What runs in it when it stops writes nothing more. */
class Sandbox {
  commands = 0;
  background = 0;
  #layer;
  #world;

  constructor(world, layer) {
    this.#world = world;
    this.#layer = layer;
  }

  /** Starts one of its `commands` or `background` processes. At its end it writes `work`, if given. */
  start(kind, durationMs, work) {
    const layer = this.#layer;
    if (layer.sandbox !== this) throw new BerthError("exec-lost", "It has stopped.");
    this[kind]++;
    this.#world.outside.after(durationMs, () => {
      this[kind]--;
      if (layer.sandbox !== this || !work) return;
      layer.work.push(work);
      this.#world.count("workspace writes");
      this.#world.note(() => `${work}: writes in ${layer.id}`);
    });
  }
}

/** The runner's `WorkspaceGate`, for one generation. */
export function modelGate(host, { hasLock, look }) {
  const visits = new Set();
  const closed = new Set();
  const layerOf = ({ id }) => host.claims().find((layer) => layer.id === id && !layer.isLost);
  const isVisited = ({ id }) => [...visits].some((visit) => visit.id === id);
  const activity = (workspace) => {
    const sandbox = layerOf(workspace)?.sandbox;
    if (isVisited(workspace) || sandbox?.commands > 0) return "busy";
    return sandbox?.background > 0 ? "background" : "quiet";
  };
  const refuseIfClosed = ({ id }) => {
    if (closed.has(id)) throw new BerthError("not-attached", "The gate is closed.");
  };

  function wake(workspace) {
    const layer = layerOf(workspace);
    if (!layer) throw new BerthError("workspace-lost", "No layer.");
    restoreTrees(host.of(layer), workspace.lowers);
    layer.sandbox ??= new Sandbox(host.world, layer);
    return layer;
  }

  return {
    wake,
    layerOf,
    async enter(workspace) {
      refuseIfClosed(workspace);
      const visit = { id: workspace.id };
      const leave = () => visits.delete(visit);
      visits.add(visit);
      try {
        const { sandbox } = await look(() => wake(workspace));
        refuseIfClosed(workspace);
        return { sandbox, leave };
      } catch (error) {
        leave();
        throw error;
      }
    },
    close: ({ id }) => closed.add(id),
    open: ({ id }) => closed.delete(id),
    isBusy: (workspace) => look(() => activity(workspace) === "busy"),
    async activity(workspace) {
      const seen = activity(workspace);
      return look(() => (host.suffers("host-broken") ? "unknown" : seen));
    },
    isLost: (workspace) => !layerOf(workspace),
    isRunning: (workspace) => Boolean(layerOf(workspace)?.sandbox),
    async stop(workspace) {
      const layer = layerOf(workspace);
      if (hasLock() && layer && !isVisited(workspace)) {
        const message = `The sandbox of ${layer.id} was stopped under a command`;
        host.world.check("live-owner", !layer.sandbox?.commands, message);
        layer.sandbox = null;
      }
      await look(() => {});
    },
  };
}
