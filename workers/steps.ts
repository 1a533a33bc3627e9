import type { AnyActorLogic, InputFrom, OutputFrom } from "xstate";
import type { StepHandler, StepHandlers } from "../actors/index.ts";
import type { bindingSteps } from "../machines/binding-setup.ts";
import type { ReleasedThread, residentSteps } from "../machines/resident.ts";
import type { Bindings } from "./bindings.ts";
import type { Residents } from "./residents.ts";
import type { Runner } from "./runner/index.ts";

/** A handler for each step that a machine declares, with that step's input and output. */
type HandlersOf<Steps extends Record<string, AnyActorLogic>> = {
  [Name in keyof Steps]: StepHandler<InputFrom<Steps[Name]>, OutputFrom<Steps[Name]>>;
};

export interface Fleet {
  residents: Residents;
  bindings: Bindings;
}

/** What each step does. `fleet` is a promise, since the actors open only once they have steps. */
export function steps({ provisioner, workspaces }: Runner, fleet: Promise<Fleet>): StepHandlers {
  const ofResident: HandlersOf<typeof residentSteps> = {
    cloneMirror: (repository, job) => provisioner.cloneMirror(repository, job),
    checkOut: (build, job) => provisioner.checkOut(build, job),
    install: (build, job) => provisioner.run("install", build, job),
    build: (build, job) => provisioner.run("build", build, job),
    sealSnapshot: (build, job) => provisioner.sealSnapshot(build, job),
    removeFiles: (repository) => provisioner.removeFiles(repository),
    async releaseThreads({ resource }) {
      const { bindings } = await fleet;
      const released: ReleasedThread[] = [];
      for (const threadKey of await bindings.holding(resource)) {
        const binding = await bindings.detach({ resource, threadKey, force: true });
        if (binding) released.push({ threadKey, salvaged: binding.outcome.salvage?.id });
      }
      return released;
    },
  };

  const ofBinding: HandlersOf<typeof bindingSteps> = {
    async claimLayer(workspace, job) {
      // The binding is on record by now. So an offboard either fails this check, or lists it.
      await (await fleet).residents.serving(workspace.repository.resource);
      job.signal.throwIfAborted();
      await workspaces.claimLayer(workspace, job);
    },
    checkOut: (move, job) => workspaces.checkOut(move, job),
    advance: (move, job) => workspaces.advance(move, job),
    install: (workspace, job) => workspaces.install(workspace, job),
    restore: ({ workspace, salvageId }, job) => workspaces.restore(workspace, salvageId, job),
    salvage: (release, job) => workspaces.salvage(release, job),
    removeLayer: (workspace) => workspaces.removeLayer(workspace),
  };

  return { resident: ofResident, binding: ofBinding };
}
