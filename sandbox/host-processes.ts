import { readdirSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { BerthError } from "../actors/error.ts";
import { listKernelFolder, numberIn, readKernelFile } from "./limits/kernel-files.ts";

const pollMs = 5;

/** Unmounting an overlay writes back its whole file system, which a busy disk makes slow. */
const exitLimitMs = 120_000;

const readProc = (pid: number, file: string): string => readKernelFile(`/proc/${pid}/${file}`);

/** A process's parent, if that has `marker` in its arguments. */
export function parentOf(pid: number | undefined, marker: string): number | undefined {
  const parent = pid && numberIn(readProc(pid, "status"), "PPid");
  return parent && readProc(parent, "cmdline").includes(marker) ? parent : undefined;
}

/** The processes with an argument that starts with `prefix`, each with the rest of it. */
export function findProcesses(prefix: string): Map<number, string> {
  const found = new Map<number, string>();
  for (const pid of readdirSync("/proc").map(Number).filter(Boolean)) {
    const marker = readProc(pid, "cmdline")
      .split("\0")
      .find((argument) => argument.startsWith(prefix));
    if (marker) found.set(pid, marker.slice(prefix.length));
  }
  return found;
}

/** Whether a child of a process is on a core, or waits for one. */
export function hasRunningChild(pid: number): boolean {
  return listKernelFolder(`/proc/${pid}/task`)
    .flatMap((thread) => readProc(pid, `task/${thread}/children`).match(/\d+/g) ?? [])
    .some((child) => /^State:\s+R/m.test(readProc(Number(child), "status")));
}

/** Waits until a signal has stopped each of a process's threads, or the process has ended. */
export async function awaitStop(pid: number): Promise<void> {
  const deadline = performance.now() + exitLimitMs;
  const isStill = (thread: string): boolean =>
    !/^State:\s+[^TtZX\s]/m.test(readProc(pid, `task/${thread}/status`));
  while (!listKernelFolder(`/proc/${pid}/task`).every(isStill)) {
    if (performance.now() > deadline) {
      const message = `Sandbox process ${pid} does not stop. Check the host's disk with dmesg.`;
      throw new BerthError("sandbox-stuck", message);
    }
    await sleep(pollMs);
  }
}

/** A process keeps its mounts until it is a zombie with no thread left. */
function hasEnded(pid: number): boolean {
  const status = readProc(pid, "status");
  return status === "" || (/^State:\s+[ZX]/m.test(status) && /^Threads:\s+1$/m.test(status));
}

/** Waits for processes to end, and answers whether they did in time. */
export async function awaitExit(pids: readonly number[], limitMs: number): Promise<boolean> {
  const deadline = performance.now() + limitMs;
  while (!pids.every(hasEnded)) {
    if (performance.now() > deadline) return false;
    await sleep(pollMs);
  }
  return true;
}

/** Kills until a search finds none, since a sandbox that is booting still starts processes. */
export async function killProcesses(prefix: string): Promise<void> {
  for (;;) {
    const pids = [...findProcesses(prefix).keys()];
    if (pids.length === 0) return;
    for (const pid of pids) {
      try {
        process.kill(pid, "SIGKILL");
      } catch (error) {
        if ((error as NodeJS.ErrnoException).code !== "ESRCH") throw error;
      }
    }
    if (!(await awaitExit(pids, exitLimitMs))) {
      throw new BerthError(
        "sandbox-stuck",
        `Sandbox processes ${pids.join(", ")} outlive SIGKILL. Check the host's disk with dmesg.`,
      );
    }
  }
}
