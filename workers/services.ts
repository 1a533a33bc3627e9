import { openActors } from "./actors.ts";
import { Bindings } from "./bindings.ts";
import { Residents } from "./residents.ts";
import { openRunner, type Runner, type RunnerOptions } from "./runner/index.ts";
import { type Fleet, steps } from "./steps.ts";

/** All that the operations work with. */
export interface Services extends Fleet {
  runner: Runner;
  /** Leaves running steps and commands for the next generation. */
  close(): Promise<void>;
}

export async function openServices(
  options: RunnerOptions & { redisUrl?: string },
): Promise<Services> {
  const { data, redisUrl, log } = options;
  let opened: Runner | undefined;
  const opening = openActors({
    data,
    redisUrl,
    log,
    machines: new URL("../machines/index.js", import.meta.url),
    async steps() {
      opened = await openRunner(options);
      return steps(opened, fleet);
    },
  });
  const fleet: Promise<Fleet> = opening.then((actors) => ({
    residents: new Residents(actors),
    bindings: new Bindings(actors),
  }));
  const { residents, bindings } = await fleet.catch(async (error) => {
    await opened?.close();
    throw error;
  });
  const runner = opened as Runner;

  for (const { context } of await residents.all()) {
    const { repository, snapshot } = context;
    if (repository && snapshot) void runner.keepSpares(repository, snapshot);
  }

  return {
    residents,
    bindings,
    runner,
    async close() {
      await (await opening).close();
      await runner.close();
    },
  };
}
