import { dirname, join } from "node:path";
import { numberIn, readKernelFile } from "./kernel-files.ts";
import { findOwnGroup, type GroupPlace } from "./own-group.ts";

export interface MemoryUse {
  /** Without the cache that the kernel can take back. */
  usedBytes: number;
  totalBytes: number;
}

const files = {
  1: { limit: "memory.limit_in_bytes", usage: "memory.usage_in_bytes", prefix: "total_" },
  2: { limit: "memory.max", usage: "memory.current", prefix: "" },
};

/** The host's memory, then that of each control group above the server that has a lower limit. */
export function readMemoryBounds(
  own: GroupPlace | undefined = findOwnGroup("memory"),
  meminfo = readKernelFile("/proc/meminfo"),
): MemoryUse[] {
  const hostBytes = numberIn(meminfo, "MemTotal") * 1024;
  const usedBytes = hostBytes - numberIn(meminfo, "MemAvailable") * 1024;
  const bounds = [{ usedBytes, totalBytes: hostBytes }];
  if (!own) return bounds;
  const { limit, usage, prefix } = files[own.version];
  for (let folder = own.folder; folder.startsWith(own.mount); folder = dirname(folder)) {
    const read = (name: string): string => readKernelFile(join(folder, name));
    const totalBytes = Number.parseInt(read(limit), 10);
    if (!(totalBytes < hostBytes)) continue;
    const stat = read("memory.stat");
    const cache = [`${prefix}active_file`, `${prefix}inactive_file`, "slab_reclaimable"];
    const cacheBytes = cache.reduce((sum, name) => sum + numberIn(stat, name), 0);
    bounds.push({ usedBytes: Math.max(0, Number(read(usage)) - cacheBytes), totalBytes });
  }
  return bounds;
}

export function fullest(bounds: readonly MemoryUse[]): MemoryUse {
  const share = ({ usedBytes, totalBytes }: MemoryUse): number => usedBytes / totalBytes;
  return bounds.reduce((most, bound) => (share(bound) > share(most) ? bound : most));
}
