import { BerthError } from "#berth/actors/error";
import { modelCheckpoints } from "./checkpoints.ts";
import { recipeAt } from "./forge.ts";
import { modelGate } from "./gate.ts";
import { modelSnapshots, modelSources } from "./snapshots.ts";
import { modelWorkspaces } from "./workspaces.ts";

/** The `Runner` of one generation. */
export function modelRunner(host, generation) {
  const access = host.accessFor(generation);
  const gate = modelGate(host, access);
  return {
    ...modelSources(host, access),
    ...modelSnapshots(host, access),
    ...modelWorkspaces(host, access, gate),
    checkpoints: modelCheckpoints(host, access, gate),
    gate,
    shedSpares: () => access.look(() => {}),
    recipes: { of: (repository, sha) => access.look(() => recipeAt(repository, sha)) },
    capacity: modelCapacity(host, access),
    sandboxes: { audit: () => access.look(() => []) },
  };
}

/** A full disk has room for one workspace, and a host that is short of memory for one sandbox. */
function modelCapacity(host, { look }) {
  const shortfall = () => (host.suffers("disk-full") ? host.claims().length : 0);
  const admitCommand = () => {
    if (host.suffers("memory-short") && host.claims().some(({ sandbox }) => sandbox)) {
      throw new BerthError("memory-pressure", "No memory.");
    }
  };
  return {
    admitCommand,
    isShortOfMemory: () => host.suffers("memory-short"),
    watch: (_repository, job, work) => work(job),
    checkSpent: async () => {},
    shortfall: () => look(shortfall),
    admitAttach: () =>
      look(() => {
        admitCommand();
        if (shortfall() > 0) throw new BerthError("disk-pressure", "No room.");
      }),
  };
}
