import { spawn } from "node:child_process";
import { once } from "node:events";
import { fileURLToPath } from "node:url";
import { removeScratch, scratch } from "../support/repository.ts";
import { type Options, parseOptions, usage } from "./options.ts";

let options: Options;
try {
  options = parseOptions(process.argv.slice(2));
} catch (error) {
  console.error(`${error.message}\n${usage}`);
  process.exit(2);
}
console.log(`Seed ${options.seed}`);

// In a PID namespace every process is the run's own, however it was orphaned or renamed. A shell
// is its first process, since Node would not reap the orphans.
const asUser = process.getuid() === 0 ? [] : ["--map-current-user"];
const namespaces = ["--pid", "--kill-child", "--mount-proc", ...asUser];
const script = fileURLToPath(new URL("./run.ts", import.meta.url));
const node = [process.execPath, "--import", import.meta.resolve("tsx"), script];
const limitMs = 5 * 60_000 + options.cycles * 3000;
const run = spawn(
  "unshare",
  [...namespaces, "sh", "-c", '"$@"; exit $?', "sh", ...node, JSON.stringify(options)],
  {
    env: { ...process.env, TMPDIR: scratch("soak") },
    stdio: "inherit",
    timeout: limitMs,
    killSignal: "SIGKILL",
  },
);
for (const signal of ["SIGINT", "SIGTERM"]) process.on(signal, () => run.kill("SIGKILL"));
const [exitCode, signal] = await once(run, "exit");
if (signal)
  console.error(`The run was interrupted, or passed its limit of ${limitMs / 60_000} minutes.`);
removeScratch();
process.exitCode = exitCode ?? 1;
