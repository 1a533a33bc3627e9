import { spawnSync } from "node:child_process";
import { accessSync, constants, existsSync, mkdirSync, writeFileSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import { isRootless, systemPath } from "../host-tools.ts";
import { syscalls } from "../syscalls.ts";
import { numberIn, readKernelFile } from "./kernel-files.ts";
import { findOwnGroup, type GroupPlace } from "./own-group.ts";

/** The server's own control groups, beneath which its sandboxes get theirs. */
export interface GroupParents {
  places: GroupPlace[];
  /** Why there are none. */
  obstacle?: string;
}

const controllers = ["memory", "pids"] as const;

/** In v2 a group with controllers for its children may hold no process, so the server moves here. */
const serverLeaf = "berth-server";

export function prepareGroupParents(
  own = controllers.map((controller) => findOwnGroup(controller)),
  isDelegated = isDelegatedBySystemd,
): GroupParents {
  try {
    const places = new Map<string, GroupPlace>();
    for (const place of own) {
      if (!place) throw new Error("the memory and pids controllers are not mounted");
      if (places.has(place.folder)) continue;
      accessSync(place.folder, constants.W_OK);
      places.set(place.folder, place.version === 2 ? divide(place, isDelegated) : place);
    }
    return { places: [...places.values()] };
  } catch (error) {
    const { code, message, path } = error as NodeJS.ErrnoException;
    return { places: [], obstacle: code ? `${path} cannot be changed (${code})` : message };
  }
}

/** Makes a v2 group fit to have children with limits. */
function divide(own: GroupPlace, isDelegated: (folder: string) => boolean): GroupPlace {
  // A server that an earlier one started, or systemd's `DelegateSubgroup`, is in the leaf already.
  const folder = basename(own.folder) === serverLeaf ? dirname(own.folder) : own.folder;
  const words = (file: string): string[] => readKernelFile(join(folder, file)).match(/\w+/g) ?? [];
  if (!controllers.every((controller) => words("cgroup.controllers").includes(controller))) {
    throw new Error(`${folder} was not given the memory and pids controllers`);
  }
  // The hierarchy's true root has no type, and may hold processes.
  const members = existsSync(join(folder, "cgroup.type")) ? words("cgroup.procs").map(Number) : [];
  // The top of a container's view is all the container's. Any other group may be a login session.
  if (folder !== own.mount && !members.every(isOwnProcess)) {
    throw new Error(`${folder} is shared with other programs`);
  }
  if (folder !== own.mount && !isDelegated(folder)) {
    throw new Error(`${folder} belongs to systemd, which has not delegated it`);
  }
  for (const pid of members) {
    mkdirSync(join(folder, serverLeaf), { recursive: true });
    try {
      writeFileSync(join(folder, serverLeaf, "cgroup.procs"), String(pid));
    } catch (error) {
      if ((error as NodeJS.ErrnoException).code !== "ESRCH") throw error;
    }
  }
  const enable = controllers.map((controller) => `+${controller}`).join(" ");
  writeFileSync(join(folder, "cgroup.subtree_control"), enable);
  return { ...own, folder };
}

/**
 * Root may write every group, but systemd undoes changes to those that it has not delegated, and
 * stops such a service whole when one of its processes runs out of memory.
 */
function isDelegatedBySystemd(folder: string): boolean {
  if (isRootless || !existsSync("/run/systemd/system")) return true;
  // Node cannot read an extended attribute.
  const hasMark = `exit(syscall(${syscalls.lgetxattr}, @ARGV, 0, 0) < 0)`;
  const args = ["-e", hasMark, folder, "trusted.delegate"];
  return spawnSync("perl", args, { env: { PATH: systemPath } }).status === 0;
}

function isOwnProcess(pid: number): boolean {
  if (pid === process.pid) return true;
  return pid > 0 && isOwnProcess(numberIn(readKernelFile(`/proc/${pid}/status`), "PPid"));
}
