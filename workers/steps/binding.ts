import type { bindingSteps } from "../../machines/binding-setup.ts";
import type { Runner } from "../runner/index.ts";
import type { Fleet } from "./fleet.ts";
import type { HandlersOf } from "./handlers-of.ts";

export function bindingHandlers(
  { workspaces, dependencies }: Runner,
  fleet: Promise<Fleet>,
): HandlersOf<typeof bindingSteps> {
  return {
    async claimLayer(workspace, job) {
      // The binding is on record by now. So an offboard either fails this check, or lists it.
      await (await fleet).residents.serving(workspace.repository.resource);
      job.signal.throwIfAborted();
      await workspaces.claimLayer(workspace, job);
    },
    checkOut: (move, job) => workspaces.checkOut(move, job),
    advance: (move, job) => workspaces.advance(move, job),
    install: (workspace, job) => dependencies.reconcile(workspace, job),
    restore: ({ workspace, salvageId }, job) => workspaces.restore(workspace, salvageId, job),
    salvage: (release, job) => workspaces.salvage(release, job),
    removeLayer: (workspace) => workspaces.removeLayer(workspace),
  };
}
