import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, readdirSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { fileURLToPath } from "node:url";
import { openActors } from "berth-runtime/actors";
import { onTestFinished } from "vitest";

export const fixture = (name) => new URL(`./fixtures/${name}`, import.meta.url);
export const at = (machine, id = "one") => ({ machine, id });
export const inState = (state) => (view) => view.value === state;
const quiet = { warn() {}, error() {} };

export function newFolder() {
  const folder = mkdtempSync(join(tmpdir(), "berth-actors-"));
  onTestFinished(() => rmSync(folder, { recursive: true, force: true }));
  return folder;
}

/** Opens a runtime for the current test. `work` handles the step of every job machine. */
export async function open({ data = newFolder(), work = async (input) => input, ...rest } = {}) {
  const actors = await openActors({
    data,
    machines: fixture("machines.js"),
    steps: { job: { work }, hasty: { work }, narrow: { work }, careless: { work } },
    log: quiet,
    ...rest,
  });
  onTestFinished(() => actors.close());
  return actors;
}

export const start = (actors, address, input = null) =>
  actors.send(address, { type: "start", input }, { input: {} });

/** A handler whose calls the test can see, and end when it likes. */
export function manualWork({ obeysSignal = true } = {}) {
  const calls = [];
  const work = (input, context) =>
    new Promise((resolve, reject) => {
      calls.push({ input, ...context, resolve, reject });
      if (obeysSignal)
        context.signal.addEventListener("abort", () => reject(context.signal.reason));
    });
  return { calls, work };
}

/** Runs fixtures/server.js in a process of its own, and collects the JSON lines that it prints. */
export function startServer(data, scenario, wrapper = () => []) {
  const script = fileURLToPath(fixture("server.js"));
  const [command, ...args] = [...wrapper(data), process.execPath, script, data, scenario];
  const child = spawn(command, args, {
    stdio: ["ignore", "pipe", "inherit"],
  });
  const lines = [];
  createInterface(child.stdout).on("line", (line) => lines.push(JSON.parse(line)));
  const exited = once(child, "close");
  const kill = () => child.kill("SIGKILL") && exited;
  onTestFinished(kill);
  return { pid: child.pid, lines, exited, kill };
}

function stat(pid) {
  try {
    const [, name, state, parent] = /\((.*)\) (\S) (\d+)/.exec(readFileSync(`/proc/${pid}/stat`));
    return { name, state, parent: Number(parent) };
  } catch {
    return undefined;
  }
}

export const isAlive = (pid) => (stat(pid)?.state ?? "Z") !== "Z";

/** The private Redis that the given process started. */
export function redisOf(parent) {
  const pids = readdirSync("/proc").map(Number).filter(Boolean);
  return pids.find((pid) => stat(pid)?.parent === parent && stat(pid)?.name === "redis-server");
}
