import { workspaceAt } from "../../machines/binding/decide-checkpoint.ts";
import type { bindingSteps } from "../../machines/binding/steps.ts";
import type { Workspace } from "../../machines/repository.ts";
import type { Runner } from "../runner/index.ts";
import type { Fleet } from "./fleet.ts";
import type { HandlersOf } from "./handlers-of.ts";

export function bindingHandlers(
  { workspaces, checkpoints, gate, dependencies, recipes }: Runner,
  fleet: Promise<Fleet>,
): HandlersOf<typeof bindingSteps> {
  /** A step must not give a sandbox back the hosts that an admin has since taken away. */
  const current = async (workspace: Workspace): Promise<Workspace> =>
    (await fleet).bindings.lookout.current(workspace);
  const within = async <Input extends { workspace: Workspace }>(input: Input): Promise<Input> => ({
    ...input,
    workspace: await current(input.workspace),
  });

  return {
    async adoptCopy({ workspace, seed }, job) {
      await (await fleet).residents.admit(workspace);
      await checkpoints.adopt(await current(workspace), seed, job);
    },
    async claimLayer(workspace, job) {
      // The binding is on record by now. So an offboard either fails this check, or lists it.
      await (await fleet).residents.admit(workspace);
      job.signal.throwIfAborted();
      await workspaces.claimLayer(workspace, job);
    },
    emptyLayer: (workspace, job) => workspaces.emptyLayer(workspace, job),
    checkOut: async (move, job) => workspaces.checkOut(await within(move), job),
    advance: async (move, job) => workspaces.advance(await within(move), job),
    async install(recorded, job) {
      const workspace = await current(recorded);
      // If an earlier install failed, an admin may have mended its command since.
      const recipe = await recipes.of(workspace.repository, workspace.sha);
      return { recipe, lowers: await dependencies.reconcile({ ...workspace, recipe }, job) };
    },
    restore: async ({ workspace, salvageId }, job) =>
      workspaces.restore(await current(workspace), salvageId, job),
    stopSandbox: async (rest) => (await fleet).bindings.lookout.stopSandbox(rest),
    awaitTurn: () => workspaces.awaitTurn(),
    inspect: async (held) => (await fleet).bindings.lookout.inspect(held),
    salvage: async (release, job) => workspaces.salvage(await within(release), job),
    removeLayer: (workspace) => workspaces.removeLayer(workspace),

    halt: (halt, job) => checkpoints.halt(halt, job),
    copyLayer: async (copy, job) => checkpoints.copy(await within(copy), job),
    rollBack: async ({ workspace, to }, job) =>
      checkpoints.rollBack({ workspace, to: await current(to) }, job),
    reopen: async (workspace) => gate.open(workspace),
    async salvageCheckpoints(held, job) {
      const release = { ...(await within(held)), force: true, ifClean: false };
      const saved: string[] = [];
      for (const checkpoint of held.checkpoints) {
        const workspace = workspaceAt(release.workspace, checkpoint);
        try {
          const label = checkpoint.name ?? checkpoint.id;
          const salvage = await workspaces.salvage(
            { ...release, workspace, checkpoint: label },
            job,
          );
          if (salvage) saved.push(salvage.id);
          await gate.stop(workspace);
        } catch (error) {
          gate.open(held.workspace);
          await gate.stop(workspace);
          throw error;
        }
      }
      return saved;
    },
    async removeCheckpoints(ids) {
      await Promise.all(ids.map((id) => workspaces.removeLayer({ id })));
    },
  };
}
