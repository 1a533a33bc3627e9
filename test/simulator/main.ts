import { fork } from "node:child_process";
import { once } from "node:events";
import { availableParallelism } from "node:os";
import { InvalidArgumentError, Option, program } from "commander";
import { scenarios } from "./scenarios/index.ts";
import { describeFailure, simulate } from "./simulate.ts";
import { faultRates } from "./world.ts";

/** More would only repeat the first ones. */
const maxFailures = 5;

const wholeNumber = (text) => {
  if (/^[1-9]\d{0,8}$/.test(text)) return Number(text);
  throw new InvalidArgumentError("Give a whole number from 1 to 999999999.");
};

const { seed, from, seeds, processes, ...options } = program
  .name("npm run simulate --")
  .option("--seed <n>", "run one seed, and print its trace", wholeNumber)
  .option("--from <n>", "the first seed", wholeNumber, 1)
  .option("--seeds <n>", "how many seeds to run", wholeNumber, 10_000)
  .option("--processes <n>", "how many to run at once", wholeNumber, availableParallelism())
  .addOption(
    new Option("--scenario <name>", "play only this").choices(scenarios.map((s) => s.name)),
  )
  .option("--crash-at <n>", "inject no fault but a crash at this commit boundary", wholeNumber)
  .parse()
  .opts();

const failures = [];
const totals = {};
let ran = 0;

function record({ failure, counts }) {
  ran++;
  for (const [name, count] of Object.entries(counts)) totals[name] = (totals[name] ?? 0) + count;
  if (failure) failures.push(failure);
}

let next = from;
async function runShard() {
  const shard = fork(new URL("./shard.ts", import.meta.url));
  let current = next;
  const onExit = () => {
    throw new Error(`Seed ${current} ended its process. Replay it with --seed ${current}.`);
  };
  await once(shard.on("exit", onExit), "message");
  while (next < from + seeds && failures.length < maxFailures) {
    current = next++;
    shard.send({ seed: current, options });
    record((await once(shard, "message"))[0]);
    if (ran % 1_000 === 0) console.error(`${ran} seeds`);
  }
  shard.off("exit", onExit).disconnect();
}

const startedAt = performance.now();
if (seed) record(await simulate(seed, { ...options, trace: console.log }));
else await Promise.all(Array.from({ length: processes }, runShard));

if (!seed) {
  const others = Object.keys(totals).filter((name) => !(name in faultRates));
  const row = (name) => console.log(`${String(totals[name] ?? 0).padStart(10)}  ${name}`);
  console.log("Faults injected");
  Object.keys(faultRates).forEach(row);
  console.log("Work done");
  others.sort().forEach(row);
  const seconds = ((performance.now() - startedAt) / 1000).toFixed(1);
  console.log(`${ran - failures.length} of ${ran} seeds passed in ${seconds} s.`);
}
for (const failure of failures) console.error(describeFailure(failure));
process.exitCode = failures.length > 0 ? 1 : 0;
