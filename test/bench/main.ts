import { parseArgs } from "node:util";
import { removeScratch } from "../support/repository.ts";
import { note, type Row } from "./measure.ts";

/** Each takes a stack for what it must clean up, and returns its rows. */
const benchmarks = {
  attach: () => import("./attach.ts"),
  burst: () => import("./burst.ts"),
  exec: () => import("./exec.ts"),
  fork: () => import("./fork.ts"),
  stream: () => import("./stream.ts"),
  "read-file": () => import("./read-file.ts"),
  idle: () => import("./idle.ts"),
  refresh: () => import("./refresh.ts"),
  "test-suite": () => import("./test-suite.ts"),
  "git-status": () => import("./git-status.ts"),
  events: () => import("./events.ts"),
  scale: () => import("./scale.ts"),
};

const { values: flags, positionals } = parseArgs({
  allowPositionals: true,
  options: {
    json: { type: "boolean" },
    check: { type: "boolean" },
    help: { type: "boolean" },
    alone: { type: "boolean", default: false },
    seconds: { type: "string", default: "10" },
    threads: { type: "string", default: "1000" },
    repository: { type: "string" },
    command: { type: "string" },
  },
});
const names = positionals.length > 0 ? positionals : Object.keys(benchmarks);
const options = {
  alone: flags.alone,
  seconds: Number(flags.seconds),
  threads: Number(flags.threads),
  repository: flags.repository,
  command: flags.command,
};
if (
  flags.help ||
  !(options.seconds > 0) ||
  !(Number.isInteger(options.threads) && options.threads > 0) ||
  names.some((name) => !Object.hasOwn(benchmarks, name))
) {
  const choices = [
    "--json",
    "--check",
    "--alone",
    "--seconds N",
    "--threads N",
    "--repository URL",
    "--command BASH",
    ...Object.keys(benchmarks),
  ];
  note(`Usage: npm run bench -- [${choices.join("] [")}]`);
  note("With --check, a missed target makes the exit code 1.");
  note(
    "With --alone, events leaves Restate out. --seconds is the length of each load, 10 by default.",
  );
  note("--threads is how many threads idle binds, 1000 by default.");
  note("test-suite and git-status use Berth's own repository, or --repository with its --command.");
  process.exit(flags.help ? 0 : 2);
}

const cleanUps: (() => unknown)[] = [];
async function cleanUp() {
  while (cleanUps.length > 0) await cleanUps.pop()();
}
process.once("SIGINT", () =>
  cleanUp()
    .finally(removeScratch)
    .finally(() => process.exit(130)),
);

const rows: Row[] = [];
try {
  for (const name of names) {
    note(`Measuring ${name}`);
    const { run } = await benchmarks[name]();
    rows.push(...(await run((work) => cleanUps.push(work), options).finally(cleanUp)));
  }
} finally {
  removeScratch();
}

const rounded = (value: number) => Number(value.toPrecision(3));

function isMet({ berth, baseline, target }: Row) {
  if (!target || baseline === undefined) return true;
  if ("under" in target) return berth < target.under;
  return "atMost" in target
    ? berth / baseline <= target.atMost
    : berth / baseline >= target.atLeast;
}

function bound({ target, unit }: Row) {
  if ("under" in target) return `< ${target.under} ${unit}`;
  return "atMost" in target ? `≤ ${rounded(target.atMost)}` : `≥ ${target.atLeast}`;
}

function cells(row: Row) {
  const { name, unit, berth, baseline, baselineName, target } = row;
  if (baseline === undefined) return [name, `${rounded(berth)} ${unit}`, "", "", "", ""];
  const verdict = target ? `${bound(row)} ${isMet(row) ? "met" : "MISSED"}` : "";
  const [ours, theirs] = [berth, baseline].map((value) => `${rounded(value)} ${unit}`);
  return [name, ours, theirs, String(rounded(berth / baseline)), verdict, baselineName];
}

if (flags.json) {
  const figures = rows.map(({ name, unit, berth, baseline, baselineName }) => ({
    name,
    unit,
    berth: rounded(berth),
    baseline: baseline && rounded(baseline),
    baselineName,
  }));
  console.log(JSON.stringify(figures, null, 2));
} else {
  const table = [
    ["name", "Berth", "baseline", "ratio", "target", "baseline is"],
    ...rows.map(cells),
  ];
  const widths = table[0].map((_, column) => Math.max(...table.map((row) => row[column].length)));
  for (const row of table) {
    console.log(
      row
        .map((cell, column) => cell.padEnd(widths[column]))
        .join("  ")
        .trimEnd(),
    );
  }
}
if (flags.check && !rows.every(isMet)) process.exitCode = 1;
