import { randomInt } from "node:crypto";
import { once } from "node:events";
import { parseArgs } from "node:util";
import { note } from "../bench/measure.ts";
import { runInNamespaces } from "../bench/namespaces.ts";
import { removeScratch, scratch } from "../support/repository.ts";
import { scenarios } from "./scenarios.ts";

const limitsMs = { full: 30 * 60_000, short: 5 * 60_000 };

const { values: flags, positionals } = parseArgs({
  allowPositionals: true,
  options: { seed: { type: "string" }, short: { type: "boolean" }, help: { type: "boolean" } },
});
const known = Object.keys(scenarios);
const names = known.filter((name) => positionals.length === 0 || positionals.includes(name));
if (flags.help || positionals.some((name) => !known.includes(name))) {
  note(`Usage: npm run chaos -- [--short] [--seed N] [${known.join("] [")}]`);
  process.exit(flags.help ? 0 : 2);
}

const seed = flags.seed ?? String(randomInt(1e9));
const form = flags.short ? "short" : "full";
console.log(`Seed ${seed}, ${form} form`);

// There the run can signal only what it started, and its mounts end with it.
const run = runInNamespaces([], new URL("./run.ts", import.meta.url), [seed, form, ...names], {
  env: { ...process.env, TMPDIR: scratch("chaos") },
  stdio: "inherit",
  timeout: limitsMs[form],
  killSignal: "SIGKILL",
});
for (const signal of ["SIGINT", "SIGTERM"]) process.on(signal, () => run.kill("SIGKILL"));
const [exitCode, signal] = await once(run, "exit");
if (signal)
  note(`The run was interrupted, or passed its limit of ${limitsMs[form] / 60_000} minutes.`);
removeScratch();
process.exitCode = exitCode ?? 1;
