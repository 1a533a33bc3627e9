import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { type Berth, until } from "../support/berth.ts";
import { checkCounters, createCounters, loadCounters, serveCounters } from "./actors/counters.ts";
import { everyActor } from "./actors/every-actor.ts";
import { copyOfLargeFolder, storedCounters } from "./actors/large-folder.ts";
import { activeActors, warmUpMs } from "./actors/load.ts";
import { type Options, percentile, type Row, timed } from "./measure.ts";

const rounds = 3;

/** Fall due evenly over the measured time of each load. */
const timersPerLoad = 1000;
/** The time allowed for setting them. */
const settingMs = 4000;

/** The stride is a prime, so this visits every counter once, each far from the last. */
const spread = (n: number) => String((n * 611_953) % storedCounters);
const few = (n: number) => spread(n % activeActors);

export async function run(defer, { seconds }: Options): Promise<Row[]> {
  const data = await copyOfLargeFolder();

  const small = await start(defer);
  const ids = Array.from({ length: activeActors }, (_, n) => few(n));
  await createCounters(small.berth, ids);
  const large = await start(defer, data);

  // In turns, since a shared host's speed drifts by more than the target allows.
  const loads = { base: [], onFew: [], onAll: [] };
  for (let round = 0; round < rounds; round++) {
    loads.base.push(await loadWithTimers(small.berth, seconds, few));
    loads.onFew.push(await loadWithTimers(large.berth, seconds, few));
    // Each round goes on to counters that no earlier one has brought into memory.
    const from = round * Math.floor(storedCounters / rounds);
    loads.onAll.push(await loadWithTimers(large.berth, seconds, (n) => spread(from + n)));
  }
  const [base, onFew, onAll] = Object.values(loads).map(summarize);
  await checkCounters(small.berth, { actors: activeActors, events: base.acknowledged });
  const events = onFew.acknowledged + onAll.acknowledged;
  await checkCounters(large.berth, { actors: storedCounters, events });

  const versus = (figure: keyof typeof base, load = onAll) => ({
    berth: load[figure],
    baseline: base[figure],
    baselineName: `${activeActors} actors in a new folder`,
  });
  const rate = { unit: "/s", target: { atLeast: 0.8 } };
  return [
    {
      name: "scale-ready",
      unit: "ms",
      berth: large.readyMs,
      baseline: small.readyMs,
      baselineName: "an empty folder",
      target: { under: 2000 },
    },
    { name: "scale-memory", unit: "MB", ...versus("peakMb"), target: { under: 300 } },
    { name: "scale-events", ...rate, ...versus("perSecond") },
    { name: "scale-events-256", ...rate, ...versus("perSecond", onFew) },
    { name: "scale-timers-p99", unit: "ms", ...versus("lateMs"), target: { under: 50 } },
  ];
}

function summarize(loads) {
  const all = (figure: string) => loads.map((load) => load[figure]);
  return {
    acknowledged: all("acknowledged").reduce((sum, count) => sum + count),
    perSecond: percentile(all("perSecond"), 0.5),
    lateMs: percentile(all("lateMs"), 0.5),
    peakMb: Math.max(...all("peakMb")),
  };
}

async function start(defer, data?: string) {
  let berth: Berth;
  const readyMs = await timed(async () => {
    berth = await serveCounters(data);
  });
  defer(berth.stop);
  return { berth, readyMs };
}

async function loadWithTimers(berth: Berth, seconds: number, idOf: (n: number) => string) {
  const startAt = Date.now() + settingMs;
  const firstDueAt = startAt + warmUpMs;
  for (let from = 0; from < timersPerLoad; from += 50) {
    const setting = Array.from({ length: 50 }, (_, offset) => {
      const dueAt = firstDueAt + Math.floor(((from + offset) * seconds * 1000) / timersPerLoad);
      const event = { type: "set", dueAt };
      return berth.client.send({ machine: "alarm", id: crypto.randomUUID(), event, input: {} });
    });
    await Promise.all(setting);
  }
  assert(Date.now() < startAt, `Setting the timers took over ${settingMs} ms`);
  await sleep(startAt - Date.now());
  const figures = await loadCounters(berth, seconds, idOf);
  const peakMb = peakResidentMb(berth.pid());

  const lateness = await until(async () => {
    const samples = [];
    for await (const { context } of everyActor(berth.client, { machine: "alarm", state: "rung" })) {
      if (context.dueAt >= firstDueAt) samples.push(context.lateMs);
    }
    return samples.length === timersPerLoad && samples;
  });
  assert(Math.min(...lateness) >= 0, "A timer fired early");
  return { ...figures, peakMb, lateMs: percentile(lateness, 0.99) };
}

/** Since the process started, with all its threads. */
function peakResidentMb(pid: number) {
  const [, kibibytes] = /VmHWM:\s*(\d+)/.exec(readFileSync(`/proc/${pid}/status`, "utf8"));
  return (Number(kibibytes) * 1024) / 1e6;
}
