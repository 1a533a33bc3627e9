// Runs inside the namespaces that main.ts makes.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { fileURLToPath } from "node:url";
import { type Berth, startBerth, until } from "../support/berth.ts";
import { scratch } from "../support/repository.ts";
import { audit } from "./audit.ts";
import { startClients } from "./clients.ts";
import { liveProcesses } from "./processes.ts";
import { seededRandom } from "./random.ts";
import { progress, scenarios } from "./scenarios.ts";

assert.equal(process.pid, 1, "Start this with `npm run chaos`");
const [seed, form, ...names] = process.argv.slice(2);
const ownPids = liveProcesses().map(({ pid }) => pid);

function smallDisk() {
  const folder = scratch("small");
  execFileSync("mount", ["-t", "tmpfs", "-o", "size=128m,mode=700", "chaos", folder]);
  return folder;
}

const listed = (counts: Record<string, number>) =>
  Object.entries(counts)
    .map(([what, count]) => `${what}: ${count}`)
    .join(", ") || "none";

async function play(berth: Berth, name: string) {
  const startedAt = Date.now();
  const { run, rounds } = scenarios[name];
  const faults: Record<string, number> = {};
  const clients = startClients(berth, seed, name);
  const did = (what: string) => {
    faults[what] = (faults[what] ?? 0) + 1;
  };
  const stage = { berth, clients, random: seededRandom(seed, name), did };
  try {
    const struck = run(stage, rounds[form]).then(() => progress(stage));
    await Promise.all([clients.done, struck.then(clients.stop)]);
    await audit(berth, clients);
  } catch (violation) {
    console.error(`The end of the server's log:\n${berth.log().slice(-3000)}`);
    console.error(`${name} FAILED after ${listed(faults)}\n`, violation);
    process.exit(1);
  }
  const { events, repeats, retries } = clients.counts;
  console.log(`${name} passed in ${Math.round((Date.now() - startedAt) / 1000)} s
  ${listed(faults)}
  events, each with a timer and a message: ${events}, old keys sent again: ${repeats}
  retries after ${listed(retries)}`);
}

// Scenarios share a server, and each has actors of its own.
for (const isSmall of [false, true]) {
  const group = names.filter((name) => Boolean(scenarios[name].needsSmallDisk) === isSmall);
  if (group.length === 0) continue;
  const berth = await startBerth({
    data: isSmall ? smallDisk() : scratch("data"),
    env: { BERTH_MACHINES: fileURLToPath(new URL("./machines.js", import.meta.url)) },
  });
  for (const name of group) await play(berth, name);
  await berth.stop();
}

const left = () => liveProcesses().filter(({ pid }) => !ownPids.includes(pid));
await until(() => left().length === 0, 5000).catch(() => assert.deepEqual(left(), []));
console.log("Nothing was lost or applied twice, no actor is stuck, and no process is left.");
