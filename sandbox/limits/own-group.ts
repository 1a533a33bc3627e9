import { join, relative } from "node:path";
import { readKernelFile } from "./kernel-files.ts";

export type Controller = "memory" | "pids";

/** A control group, as a folder under the mount of its hierarchy. */
export interface GroupPlace {
  version: 1 | 2;
  mount: string;
  folder: string;
}

/**
 * Where this process is in the hierarchy that has a controller. A controller that a v1 hierarchy
 * holds is absent from v2, so v1 comes first.
 */
export function findOwnGroup(
  controller: Controller,
  memberships = readKernelFile("/proc/self/cgroup"),
  mounts = readKernelFile("/proc/self/mountinfo"),
): GroupPlace | undefined {
  const groups = [...memberships.matchAll(/^\d+:([^:]*):(.*)$/gm)];
  const has = (list = ""): boolean => list.split(",").includes(controller);
  const inV1 = groups.find(([, controllers]) => has(controllers));
  const path = (inV1 ?? groups.find(([, controllers]) => controllers === ""))?.[2];
  if (!path) return undefined;
  const mounted = mounts.matchAll(/^(?:\S+ ){3}(\S+) (\S+) .*- (cgroup2?) \S+ (\S+)$/gm);
  for (const [, root = "", mount = "", type, options] of mounted) {
    if (inV1 ? type !== "cgroup" || !has(options) : type !== "cgroup2") continue;
    // A container is often given only its own part of the hierarchy.
    const below = relative(root, path);
    if (!below.startsWith(".."))
      return { version: inV1 ? 1 : 2, mount, folder: join(mount, below) };
  }
  return undefined;
}
