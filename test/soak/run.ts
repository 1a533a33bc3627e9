// Runs inside the namespaces that main.ts makes.
import assert from "node:assert/strict";
import { utimesSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { createClient } from "@libsql/client";
import { entryOf } from "#berth/storage/data-layout";
import { seededRandom } from "../chaos/random.ts";
import { startBerth, until } from "../support/berth.ts";
import { measureDisk, startCensus } from "./census.ts";
import { keysPerWorker, startLoad } from "./load.ts";
import type { Options } from "./options.ts";
import { type Census, compare, describe, isLeak } from "./verdict.ts";

assert.equal(process.ppid, 1, "Start this with `npm run soak`");
const options: Options = JSON.parse(process.argv[2]);
const draw = seededRandom(String(options.seed), "soak");
const random = () => draw(1000) / 1000;
const spares = 2;
/** Longer than a client keeps an idle connection. */
const stillMs = 6000;
/** The registry, the resident and the like. */
const fixedActors = 8;

const countThings = startCensus();
const berth = await startBerth({ env: { BERTH_SPARES: String(spares) } });
process.on("uncaughtExceptionMonitor", () =>
  console.error(`The end of the server's log:\n${berth.log().slice(-3000)}`),
);
const load = await startLoad(berth);
const { resource, counts } = load;

/** A kill closes the server's files, and would hide a leak. So the last third has none. */
async function play({ cycles, refreshes, kills }: Pick<Options, "cycles" | "refreshes" | "kills">) {
  let started = 0;
  const work = async (_: unknown, worker: number) => {
    while (started < cycles) {
      if (++started % 100 === 0) console.log(`${started} cycles`);
      await load.cycle(worker, started);
    }
  };
  const strike = async (times: number, within: number, act: () => Promise<void>) => {
    for (let time = 0; time < times; time++) {
      while (started < ((time + random()) / times) * within) await sleep(20);
      await sleep(random() * 200);
      await act();
    }
  };
  await Promise.all([
    ...Array.from({ length: options.threads }, work),
    strike(refreshes, cycles, load.refresh),
    strike(kills, (cycles * 2) / 3, load.kill),
  ]);
}

/** Checks that all work was salvaged, then lets 31 days pass for it. */
async function ageSalvages(expected: number) {
  const ids = [];
  let after: string | undefined;
  do {
    const page = await berth.client.salvages({ resource, after });
    ids.push(...page.salvages.map(({ id }) => id));
    after = page.next;
  } while (after);
  assert.equal(ids.length, expected, "There is one salvage for each cycle that left work");
  const then = new Date(Date.now() - 31 * 86_400_000);
  const archive = entryOf(join(berth.data, "archives"), resource);
  for (const id of ids) utimesSync(join(archive, `${id}.json`), then, then);
}

/** The counts, once a refresh and the watchdog have run and nothing changes any more. */
async function rest(salvages: number): Promise<Census> {
  await ageSalvages(salvages);
  await load.debug("refresh-now");
  console.log("The watchdog:", JSON.stringify(await load.debug("run-watchdog")));
  await until(async () => {
    const status = await berth.client.status({ resource });
    return status.state === "warm" && status.spares === spares;
  });
  const take = () => ({ things: countThings(), disk: measureDisk(berth.data) });
  let [census, since] = [take(), Date.now()];
  await until(async () => {
    await sleep(500);
    const next = take();
    if (JSON.stringify(next) !== JSON.stringify(census)) [census, since] = [next, Date.now()];
    return Date.now() - since > stillMs;
  }, 120_000);
  return census;
}

// What is made once and kept, such as two archives, belongs to the beginning.
await play({ cycles: 10, refreshes: 3, kills: 0 });
const before = await rest(counts.salvages);
const warmUp = { ...counts };
const startedAt = Date.now();
await play(options);
const seconds = Math.round((Date.now() - startedAt) / 1000);
if (options.leak) await berth.attached(resource);
const after = await rest(counts.salvages - warmUp.salvages);
assert.deepEqual((await berth.client.failures()).failures, []);

const done = Object.keys(counts).map((what) => `${what}: ${counts[what] - warmUp[what]}`);
const lines = compare(before, after, options.refreshes);
console.log(`In ${seconds} s, ${done.join(", ")}\n\n${describe(lines)}\n`);

await berth.stop();
const left = () => Object.values(countThings()).flat();
await until(() => left().length === 0, 10_000).catch(() => assert.deepEqual(left(), []));

// Only the server may open the database while it runs.
const database = createClient({ url: `file:${join(berth.data, "berth.db")}` });
const [events, actors, effects] = await Promise.all(
  ["events", "actors", "effects"].map(async (table) => {
    return (await database.execute(`SELECT count(*) FROM ${table}`)).rows[0][0] as number;
  }),
);
database.close();
const [was, is] = [before, after].map(({ disk }) => disk["berth.db"].bytes);
console.log(`The database went from ${was} to ${is} bytes. It holds ${actors} actors and ${effects} timers or steps,
and ${events} events, which stay in the log for 7 days.`);
const mostActors = options.threads * keysPerWorker + fixedActors;
assert(actors <= mostActors, `There are more than ${mostActors} actors`);
assert(effects <= 2 * actors, "There are more than two timers or steps for each actor");

const leaks = lines.filter(isLeak).map(({ what }) => what);
console.log(leaks.length > 0 ? `FAILED: ${leaks.join(", ")}` : "All is back where it began.");
process.exitCode = leaks.length > 0 ? 1 : 0;
