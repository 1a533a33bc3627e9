import * as fs from "node:fs";
import { basename, dirname, join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import type { Limits } from "../contract.ts";
import type { LimitName } from "../guest/wire.ts";
import type { GroupParents } from "./group-parents.ts";
import { numberIn, readKernelFile } from "./kernel-files.ts";
import { hardBounds } from "./limits.ts";

/**
 * A sandbox has a control group in each hierarchy. Its bundle has a link to each one's list of
 * members, by which it joins them and by which any later server finds them.
 */
export const groupLinks = "groups";

const isGroupName = (name: string): boolean => /^berth-[0-9a-f]{20}$/.test(name);

/** gVisor's helper processes end a moment after its kernel. */
const emptying = { limitMs: 5000, pollMs: 2 };

/** A new group is empty until its sandbox has joined, and may be another server's. */
const abandonedAfterMs = 60_000;

export function createGroups(parents: GroupParents, bundle: string, limits: Limits): void {
  const { memoryBytes, hostTasks } = hardBounds(limits);
  // In this order. A group has only the files of its version and controllers, and of swap only if
  // the kernel counts it.
  const settings = {
    "memory.limit_in_bytes": memoryBytes,
    "memory.memsw.limit_in_bytes": memoryBytes,
    "memory.max": memoryBytes,
    "memory.swap.max": 0,
    "memory.oom.group": 1,
    "pids.max": hostTasks,
  };
  fs.mkdirSync(join(bundle, groupLinks));
  for (const [index, { folder, version }] of parents.places.entries()) {
    const group = join(folder, `berth-${basename(bundle)}`);
    // Moving a single thread spares v1 a lock that takes milliseconds.
    const members = join(group, version === 1 ? "tasks" : "cgroup.procs");
    fs.symlinkSync(members, join(bundle, groupLinks, String(index)));
    fs.mkdirSync(group, { recursive: true });
    for (const [name, value] of Object.entries(settings)) {
      if (fs.existsSync(join(group, name))) fs.writeFileSync(join(group, name), String(value));
    }
  }
}

export function groupsOf(bundle: string): string[] {
  const links = join(bundle, groupLinks);
  if (!fs.existsSync(links)) return [];
  return fs.readdirSync(links).map((name) => dirname(fs.readlinkSync(join(links, name))));
}

/** The hard bound that the kernel has had to enforce, if any. */
export function findBreach(groups: readonly string[]): LimitName | undefined {
  const count = (file: string, event: string): number =>
    Math.max(0, ...groups.map((group) => numberIn(readKernelFile(join(group, file)), event)));
  if (count("memory.oom_control", "oom_kill") + count("memory.events", "oom_kill")) return "memory";
  return count("pids.events", "max") ? "processes" : undefined;
}

/** One that stays busy is left to `sweepGroups`. */
export async function removeGroups(bundle: string): Promise<void> {
  const deadline = performance.now() + emptying.limitMs;
  for (const group of groupsOf(bundle)) {
    while (tryRemove(group) === "EBUSY" && performance.now() < deadline) {
      await sleep(emptying.pollMs);
    }
  }
}

/** Removes the groups whose bundle went without them. The kernel refuses for those in use. */
export function sweepGroups({ places }: GroupParents): string[] {
  return places
    .flatMap(({ folder }) =>
      fs
        .readdirSync(folder)
        .filter(isGroupName)
        .map((name) => join(folder, name)),
    )
    .filter((group) => {
      const madeAt = fs.statSync(group, { throwIfNoEntry: false })?.mtimeMs ?? Date.now();
      return Date.now() - madeAt > abandonedAfterMs && tryRemove(group) === "removed";
    });
}

function tryRemove(group: string): string | undefined {
  try {
    fs.rmdirSync(group);
    return "removed";
  } catch (error) {
    return (error as NodeJS.ErrnoException).code;
  }
}
