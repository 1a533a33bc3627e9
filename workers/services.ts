import { randomBytes } from "node:crypto";
import { pathToFileURL } from "node:url";
import { machines } from "../machines/index.ts";
import { Hold } from "../storage/backup/hold.ts";
import { Registry, type RegistryOptions } from "./residents/registry.ts";
import { Residents } from "./residents/residents.ts";
import { openRunner, type Runner, type RunnerOptions } from "./runner/index.ts";
import { assemble, type StoredActors } from "./runtime/assemble.ts";
import { loadMachines } from "./runtime/load-catalog.ts";
import { systemClock } from "./runtime/system-clock.ts";
import { type SalvageOptions, Salvages } from "./salvages.ts";
import type { Fleet } from "./steps/fleet.ts";
import { steps } from "./steps/index.ts";
import { Telemetry } from "./telemetry/index.ts";
import type { Metrics } from "./telemetry/metrics.ts";
import type { Traces } from "./telemetry/traces.ts";
import { openThreads, type ThreadOptions } from "./threads/index.ts";

/** All that the operations work with. */
export interface Services extends Fleet {
  actors: StoredActors;
  runner: Runner;
  registry: Registry;
  salvages: Salvages;
  traces: Traces;
  metrics: Metrics;
  /** Leaves running steps and commands for the next generation. */
  close(): Promise<void>;
}

export async function openServices(
  options: RunnerOptions &
    ThreadOptions &
    RegistryOptions &
    SalvageOptions & { redisUrl?: string; machines?: string },
): Promise<Services> {
  const { data, redisUrl, log } = options;
  const hosted = options.machines && pathToFileURL(options.machines).href;
  let opened: Runner | undefined;
  const hold = new Hold(data);
  const telemetry = new Telemetry(options);
  const salvages = new Salvages(() => (opened as Runner).repositories, hold, options);
  const expireSalvages = (): Promise<string[]> => salvages.expire();
  const opening = assemble(
    {
      data,
      redisUrl,
      log,
      machines: [new URL("../machines/index.js", import.meta.url), ...(hosted ? [hosted] : [])],
      observers: telemetry.observers(Object.keys(machines)),
      ownsProcess: true,
      async steps() {
        opened = await openRunner(options, hold);
        return {
          ...(hosted && (await loadMachines(hosted)).steps),
          ...telemetry.instrument(steps(opened, fleet)),
        };
      },
    },
    hold,
  );
  const fleet: Promise<Fleet> = opening.then((actors) => {
    const residents = new Residents({
      ...options,
      actors,
      now: Date.now,
      isWhole: ({ repository, snapshot }) =>
        (opened as Runner).snapshots.isWhole(repository, snapshot),
    });
    const newId = (): string => randomBytes(8).toString("hex");
    const ports = { residents, runner: opened as Runner, options, clock: systemClock, newId };
    return { residents, expireSalvages, ...openThreads(actors, ports) };
  });
  const { residents, bindings, upkeep } = await fleet.catch(async (error) => {
    await opened?.close();
    throw error;
  });
  const runner = opened as Runner;
  const actors = await opening;

  const registry = new Registry(actors, residents, bindings, options);
  await registry.configure();
  for (const { context, tags } of await residents.all()) {
    const { repository, snapshot } = context;
    if (repository && snapshot && tags.includes("serving")) runner.keepSpares(repository, snapshot);
  }

  return {
    actors,
    residents,
    bindings,
    upkeep,
    runner,
    registry,
    salvages,
    expireSalvages,
    traces: telemetry.traces,
    metrics: telemetry.metrics,
    async close() {
      await actors.close();
      await Promise.all([runner.close(), telemetry.traces.close()]);
    },
  };
}
