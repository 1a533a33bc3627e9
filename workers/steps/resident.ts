import type { ReleasedThread, residentSteps } from "../../machines/resident.ts";
import type { Runner } from "../runner/index.ts";
import type { Fleet } from "./fleet.ts";
import type { HandlersOf } from "./handlers-of.ts";

export function residentHandlers(
  { provisioner }: Runner,
  fleet: Promise<Fleet>,
): HandlersOf<typeof residentSteps> {
  return {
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
}
