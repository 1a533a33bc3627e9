import { pathToFileURL } from "node:url";
import { Hold } from "../storage/backup/hold.ts";
import { Bindings } from "./bindings.ts";
import { Residents } from "./residents.ts";
import { openRunner, type Runner, type RunnerOptions } from "./runner/index.ts";
import { assemble, type StoredActors } from "./runtime/assemble.ts";
import { loadMachines } from "./runtime/load-catalog.ts";
import type { Fleet } from "./steps/fleet.ts";
import { steps } from "./steps/index.ts";
import { Upkeep } from "./threads/upkeep.ts";

/** All that the operations work with. */
export interface Services extends Fleet {
  actors: StoredActors;
  runner: Runner;
  /** Leaves running steps and commands for the next generation. */
  close(): Promise<void>;
}

export async function openServices(
  options: RunnerOptions & { redisUrl?: string; machines?: string },
): Promise<Services> {
  const { data, redisUrl, log } = options;
  const hosted = options.machines && pathToFileURL(options.machines).href;
  let opened: Runner | undefined;
  const hold = new Hold(data);
  const opening = assemble(
    {
      data,
      redisUrl,
      log,
      machines: [new URL("../machines/index.js", import.meta.url), ...(hosted ? [hosted] : [])],
      async steps() {
        opened = await openRunner(options, hold);
        return {
          ...(hosted && (await loadMachines(hosted)).steps),
          ...steps(opened, fleet),
        };
      },
    },
    hold,
  );
  const fleet: Promise<Fleet> = opening.then((actors) => ({
    residents: new Residents(actors),
    bindings: new Bindings(actors),
    upkeep: new Upkeep(),
  }));
  const { residents, bindings, upkeep } = await fleet.catch(async (error) => {
    await opened?.close();
    throw error;
  });
  const runner = opened as Runner;
  const actors = await opening;

  for (const { context } of await residents.all()) {
    const { repository, snapshot } = context;
    if (repository && snapshot) void runner.keepSpares(repository, snapshot);
  }

  return {
    actors,
    residents,
    bindings,
    upkeep,
    runner,
    async close() {
      await actors.close();
      await runner.close();
    },
  };
}
