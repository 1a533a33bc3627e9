import type { Limits } from "../contract.ts";
import type { LimitName } from "../guest/wire.ts";
import { megabyte } from "./disk-use.ts";
import { readMemoryBounds } from "./host-memory.ts";

/** Enough for a large build, and little enough that a few of them fit on an ordinary server. */
const usualMemoryMb = 4096;

const defaultLimits = { sandboxProcesses: 1024, sandboxDiskMb: 20_480, diskReserveMb: 1024 };

export function resolveLimits(given: Partial<Limits> = {}): Limits {
  const hostMb = Math.min(...readMemoryBounds().map(({ totalBytes }) => totalBytes / megabyte));
  const {
    sandboxMemoryMb = Math.min(usualMemoryMb, Math.floor(hostMb / 2)),
    sandboxProcesses = defaultLimits.sandboxProcesses,
    sandboxDiskMb = defaultLimits.sandboxDiskMb,
    diskReserveMb = defaultLimits.diskReserveMb,
  } = given;
  return { sandboxMemoryMb, sandboxProcesses, sandboxDiskMb, diskReserveMb };
}

/**
 * At a limit, one command is killed. These bounds lie beyond, and end the whole sandbox when that
 * was too slow or did not help. A guest's process takes several of the host's tasks.
 */
export function hardBounds({ sandboxMemoryMb, sandboxProcesses }: Limits) {
  return {
    memoryBytes: Math.ceil(sandboxMemoryMb * 1.25 + 512) * megabyte,
    hostTasks: sandboxProcesses * 8 + 512,
  };
}

/** What was passed, and the way out. */
export function explainLimit(name: LimitName, limits: Limits): string {
  const { sandboxMemoryMb, sandboxProcesses, sandboxDiskMb, diskReserveMb } = limits;
  return {
    memory: `the sandbox passed its memory limit of ${sandboxMemoryMb} MB. Use less, or raise the setting sandboxMemoryMb.`,
    processes: `the sandbox passed its limit of ${sandboxProcesses} processes and threads. Start fewer, or raise the setting sandboxProcesses.`,
    disk: `the workspace, home and /tmp together passed their disk limit of ${sandboxDiskMb} MB. Delete files, or raise the setting sandboxDiskMb.`,
    "host-disk": `the server's disk has less than half of its reserve of ${diskReserveMb} MB left (the setting diskReserveMb). Delete files, or free space on the server.`,
  }[name];
}
