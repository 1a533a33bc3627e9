import { BerthError } from "#berth/actors/error";
import { Disposables } from "#berth/workers/threads/disposables";

/** The runner's `Checkpoints`, for one generation. */
export function modelCheckpoints(host, { look, act }, gate) {
  const { world, layers } = host;
  function present(workspace) {
    const layer = gate.layerOf(workspace);
    if (!layer) throw new BerthError("workspace-lost", "No layer.");
    return layer;
  }
  const filesOf = ({ work }) => ({ work: [...work], copied: [...work] });

  return {
    // The claim comes first, and a crash or a failure may leave it without its files.
    async copy({ workspace, id }, { signal }) {
      const { lowers, repository } = workspace;
      const layer = { id, resource: repository.resource, lowers, work: [], isClaimed: true };
      await look(() => {
        signal.throwIfAborted();
        layers.set(id, { ...layer, isDisposable: Disposables.isDisposable(id) });
      });
      return act("copy", signal, () => {
        const source = present(workspace);
        Object.assign(present({ id }), filesOf(source), { isReady: source.isReady });
        world.count("copies");
        return { bytes: source.work.length };
      });
    },

    async halt({ workspace, force }, { signal }) {
      gate.close(workspace);
      await act("halt", signal, async () => {
        if (!force && (await gate.isBusy(workspace))) throw new BerthError("workspace-busy", "");
        const layer = present(workspace);
        const message = `A rollback ended a command in ${layer.id} unasked`;
        world.check("live-owner", force || !layer.sandbox?.commands, message);
        layer.sandbox = null;
      });
    },

    async rollBack({ workspace, to }, { signal }) {
      const bindings = await host.records("binding");
      const { context } =
        bindings.find((view) => view.context.workspace?.id === workspace.id) ?? {};
      await act("rollBack", signal, () => {
        const [layer, source] = [layers.get(workspace.id), present(to)];
        if (context?.call?.discard) host.forfeit(layer);
        host.checkKept("rollBack", layer, layer.work);
        // If the step fails now, the binding goes on naming the trees that it had.
        const lowers = [...new Set([...to.lowers, ...layer.lowers])];
        Object.assign(layer, filesOf(source), { lowers, sandbox: null, isLost: false });
        world.count("rollbacks");
      });
    },

    adopt: (workspace, seed, { signal }) =>
      act("adopt", signal, () => {
        const { id } = workspace;
        if (layers.get(seed)?.isClaimed && !layers.get(id)?.isClaimed) {
          layers.set(id, { ...layers.get(seed), id, isDisposable: false, isReady: false });
          layers.delete(seed);
        }
        if (!layers.get(id)?.isClaimed) throw new BerthError("fork-interrupted", "No seed.");
        gate.wake(workspace).isReady = true;
        world.count("forks");
      }),
  };
}
