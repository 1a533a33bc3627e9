import { BerthError } from "#berth/actors/error";
import { holdsWork, stillRunning } from "#berth/machines/binding/decide-removal";
import { Disposables } from "#berth/workers/threads/disposables";
import { recipeAt } from "./forge.ts";

/** The runner's `Workspaces` and `Dependencies`, for one generation. */
export function modelWorkspaces(host, { look, act }, gate) {
  const { world, layers, salvages } = host;
  const arrival = ({ workspace, target }) => ({
    ...target,
    recipe: recipeAt(workspace.repository, target.sha),
  });

  function dropWork(remover, layer) {
    host.checkKept(remover, layer);
    const message = `${remover} took ${layer.id} from under a command`;
    world.check("live-owner", layer.isDisposable || !layer.sandbox?.commands, message);
    Object.assign(layer, { work: [], sandbox: null });
  }

  function mount(workspace, signal) {
    signal.throwIfAborted();
    const layer = layers.get(workspace.id);
    if (!workspace.lowers.every((name) => host.of(layer).trees.has(name))) {
      throw new BerthError("sandbox-failed", "There is nothing to mount.");
    }
    gate.wake(workspace).isReady = true;
  }

  async function saveWork({ workspace, threadKey, force, ifClean }) {
    if ((await gate.isBusy(workspace)) && !force) throw BerthError.from(stillRunning);
    const layer = gate.layerOf(workspace);
    if (!layer) return null;
    layer.sandbox = null;
    if (layer.work.length === 0) return null;
    const { id, ref, sha, repository } = workspace;
    const work = [...gate.wake(workspace).work];
    if (ifClean) throw BerthError.from(holdsWork);
    if (world.strikes("salvage-failed", id)) throw new BerthError("salvage-failed", id);
    const salvage = { id, resource: repository.resource, threadKey, ref, sha };
    await look(() => salvages.set(id, { ...salvage, work }));
    world.count("salvages");
    return salvage;
  }

  const workspaces = {
    // As in the runner, the claim is made even if the step has been cancelled.
    claimLayer: (workspace, { signal }) =>
      act("claimLayer", undefined, () => {
        const { id, lowers, repository } = workspace;
        const layer = { id, resource: repository.resource, lowers, work: [], isClaimed: true };
        const isDisposable = Disposables.isDisposable(id);
        if (!layers.get(id)?.isClaimed) layers.set(id, { ...layer, isDisposable });
        mount(workspace, signal);
      }),
    emptyLayer: (workspace, { signal }) =>
      act("emptyLayer", signal, () => {
        const layer = layers.get(workspace.id);
        dropWork("emptyLayer", layer);
        Object.assign(layer, { lowers: workspace.lowers, isLost: false });
        mount(workspace, signal);
        gate.open(workspace);
      }),
    checkOut: (move, { signal }) =>
      act("checkOut", signal, () => gate.wake(move.workspace) && arrival(move)),
    advance: (move, { signal }) =>
      act("advance", signal, async () => {
        const isBusy = await gate.isBusy(move.workspace);
        return isBusy || gate.wake(move.workspace).work.length > 0 ? null : arrival(move);
      }),
    restore: (workspace, id, { signal }) =>
      act("unpack", signal, () => {
        gate.wake(workspace).work = [...salvages.get(id).work];
      }),
    async salvage(release, { signal }) {
      gate.close(release.workspace);
      return act("salvage", signal, () => saveWork(release)).catch((error) => {
        gate.open(release.workspace);
        if ([stillRunning.code, holdsWork.code].includes(error.code)) throw error;
        throw new BerthError("salvage-failed", error.message);
      });
    },
    awaitTurn: () => look(() => {}),
    // The claim goes first, and only what follows can fail.
    async removeLayer({ id }) {
      await look(() => {
        const layer = layers.get(id);
        if (!layer) return;
        dropWork("removeLayer", layer);
        layer.isClaimed = false;
      });
      await act("removeLayer", undefined, () => layers.get(id)?.isClaimed || layers.delete(id));
      gate.open({ id });
    },
    claimed: () => look(() => host.claims().map(({ id }) => id)),
    isWritten: (id) => look(() => layers.get(id)?.work.length > 0),
  };

  const dependencies = {
    reconcile: (workspace, { signal }) =>
      act("install", signal, () => {
        const layer = gate.wake(workspace);
        const set = `dependencies-${workspace.recipe.lockfileHash}`;
        host.of(layer).trees.add(set);
        layer.lowers = [...new Set([set, ...layer.lowers])];
        return [set, ...workspace.lowers.filter((name) => !name.startsWith("dependencies-"))];
      }),
  };

  const sweepLayers = () =>
    look(() => {
      const litter = [...layers.keys()].filter((id) => !layers.get(id).isClaimed);
      for (const id of litter) layers.delete(id);
      return litter;
    });
  return { workspaces, dependencies, sweepLayers };
}
