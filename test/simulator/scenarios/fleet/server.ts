import { BerthError } from "#berth/actors/error";
import { Registry } from "#berth/workers/residents/registry";
import { Residents } from "#berth/workers/residents/residents";
import { steps } from "#berth/workers/steps/index";
import { openThreads } from "#berth/workers/threads/index";
import { Injected } from "./model/host.ts";

export const dayMs = 24 * 60 * 60_000;

/** A seed's settings, so short that every timer meets the clients' calls. A storm is ten ticks. */
export function drawSettings({ random, stormMs }) {
  const ticks = (...counts) => (random.pick(counts) * stormMs) / 10;
  const [recreateAfterFailures, downAfterFailures] = random.pick([
    [3, 5],
    [1, 2],
  ]);
  return {
    residentCap: random.pick([1, 2, 2, 3]),
    residentIdleMs: ticks(1, 4),
    refreshIntervalMs: ticks(3, 6),
    slowRefreshIntervalMs: ticks(15),
    keptSnapshots: random.pick([1, 2]),
    slowAfterFailures: random.pick([1, 3]),
    retryDelayMs: ticks(0.1, 0.5),
    recreateAfterFailures,
    downAfterFailures,
    rebuildsPerDay: 2,
    residentStepDeadlineMs: ticks(1, 100),
    watchdogIntervalMs: ticks(6),
    activeThreads: random.pick([1, 16]),
    slotWaitMs: ticks(1),
    sandboxIdleMs: ticks(0.3, 2),
    backgroundIdleMs: ticks(3),
    cleanIdleMs: ticks(1, 4),
    worktreeTtlDays: ticks(5, 20) / dayMs,
    maxCheckpoints: 3,
    sweepRetryMs: ticks(5),
  };
}

/** What `openServices` does, over a modelled runner. */
export function openServer({ world, cluster }, generation, started, runner, options) {
  const fleet = started.then((actors) => {
    const residents = new Residents({
      ...options,
      actors,
      now: () => generation.now(),
      isWhole: ({ repository, snapshot }) => runner.snapshots.isWhole(repository, snapshot),
      log: { warn() {} },
    });
    const newId = () => `w${world.random.between(0, 2 ** 32).toString(16)}`;
    const threads = openThreads(actors, { residents, runner, options, clock: generation, newId });
    const registry = new Registry(actors, residents, threads.bindings, options);
    return { residents, registry, runner, generation, expireSalvages: async () => [], ...threads };
  });

  const server = fleet.then(async (services) => {
    while (cluster.owner === generation && !generation.isClosing) {
      const error = await services.registry.configure().catch((thrown) => thrown);
      if (!error) break;
      if (!(error instanceof BerthError)) world.blame(error);
      await generation.sleep(250);
    }
    return services;
  });

  // The runtime would take a handler's own bug for one more failure to retry.
  const watched =
    (handler) =>
    async (...args) => {
      try {
        return await handler(...args);
      } catch (error) {
        if (!(error instanceof BerthError || error instanceof Injected)) world.blame(error);
        throw error;
      }
    };
  return { server, steps: mapValues(steps(runner, fleet), (table) => mapValues(table, watched)) };
}

const mapValues = (object, change) =>
  Object.fromEntries(Object.entries(object).map(([key, value]) => [key, change(value)]));
