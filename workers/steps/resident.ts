import { BerthError } from "../../actors/error.ts";
import type { residentSteps } from "../../machines/resident/steps.ts";
import type { Runner } from "../runner/index.ts";
import type { Fleet } from "./fleet.ts";
import type { HandlersOf } from "./handlers-of.ts";

export function residentHandlers(
  runner: Runner,
  fleet: Promise<Fleet>,
): HandlersOf<typeof residentSteps> {
  const { provisioner, snapshots } = runner;
  return {
    checkSnapshot: ({ repository, snapshot }) => snapshots.isWhole(repository, snapshot),
    fetchHead: (repository, job) =>
      runner.capacity.watch(repository, job, (watched) => provisioner.plan(repository, watched)),
    archiveSnapshot: ({ repository, snapshot }, job) =>
      snapshots.archive(repository, snapshot, job),

    async restoreSnapshot({ repository, snapshot }, job) {
      // They are mounted on the files that are gone.
      await runner.dropSpares(repository.resource);
      await snapshots.restore(repository, snapshot, job);
    },

    async tidy({ repository, snapshot, keep }, { signal }) {
      runner.keepSpares(repository, snapshot);
      await snapshots.prune(repository, keep, signal);
    },

    async recreate({ repository, keep }, { signal }) {
      await runner.dropSpares(repository.resource);
      await snapshots.prune(repository, keep, signal);
      await runner.sandboxes.audit();
    },

    async reclaimThreads({ resource }) {
      await (await fleet).upkeep.reclaim(resource);
    },

    async discard(repository, { signal }) {
      const { resource } = repository;
      const { bindings } = await fleet;
      // A workspace needs its trees, and the mirror for its salvage. An op's shows only as a slot.
      const users = [await bindings.holding(resource), await bindings.workload(resource)];
      await runner.dropSpares(resource);
      if (users.flat().length > 0) await snapshots.prune(repository, [], signal);
      else await provisioner.removeFiles(repository, signal);
    },

    async releaseThreads({ repository: { resource }, departure }) {
      const { bindings } = await fleet;
      if (departure === "evict" && (await bindings.workload(resource)).length > 0) {
        throw new BerthError("workspace-busy", "A thread became active, so it stays, as cold.");
      }
      return bindings.release(resource);
    },

    async removeFiles({ repository, departure }, { signal }) {
      await runner.dropSpares(repository.resource);
      await provisioner.removeFiles(repository, signal);
      if (departure === "reset") await (await fleet).upkeep.purge(repository.resource, "");
    },
  };
}
