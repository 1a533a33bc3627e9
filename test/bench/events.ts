import { checkCounters, createCounters, loadCounters, serveCounters } from "./actors/counters.ts";
import { activeActors } from "./actors/load.ts";
import { measureRestate, restateVersion } from "./actors/restate.ts";
import type { Options, Row } from "./measure.ts";

export async function run(defer, { seconds, alone }: Options): Promise<Row[]> {
  const berth = await serveCounters();
  defer(berth.stop);
  const ids = Array.from({ length: activeActors }, (_, id) => String(id));
  await createCounters(berth, ids);
  const ours = await loadCounters(berth, seconds, (n) => ids[n % activeActors]);
  // A crash comes first, so that only what was stored is counted.
  await berth.kill();
  await berth.start();
  await checkCounters(berth, { actors: activeActors, events: ours.acknowledged });
  await berth.stop();

  const theirs = alone ? undefined : await measureRestate(defer, seconds);
  const versus = (figure: "perSecond" | "p99Ms") => ({
    berth: ours[figure],
    baseline: theirs?.[figure],
    baselineName: `Restate ${restateVersion}`,
  });
  return [
    { name: "events", unit: "/s", ...versus("perSecond"), target: { atLeast: 10 } },
    { name: "events-p99", unit: "ms", ...versus("p99Ms"), target: { atMost: 1 / 5 } },
  ];
}
