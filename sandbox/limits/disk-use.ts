import { existsSync, statfsSync } from "node:fs";
import { isRootless, runTool } from "../host-tools.ts";

export const megabyte = 1024 * 1024;

export function readDisk(folder: string): { freeBytes: number; totalBytes: number } {
  const { bavail, blocks, bsize } = statfsSync(folder);
  return { freeBytes: bavail * bsize, totalBytes: blocks * bsize };
}

/** The disk that some folders take together. It follows no link, and counts each file once. */
export async function measureFolders(folders: readonly string[]): Promise<number> {
  const present = folders.filter((folder) => existsSync(folder));
  if (present.length === 0) return 0;
  const du = ["--summarize", "--total", "--block-size=1", "--", ...present];
  // As root of a user namespace, du also enters the folders that a guest has closed.
  const report = await (isRootless
    ? runTool("unshare", ["--map-root-user", "du", ...du])
    : runTool("du", du)
  ).catch((error: { stdout?: string }) => {
    // A file that goes while du reads its folder makes it fail, after it has given its total.
    if (!error.stdout?.endsWith("total\n")) throw error;
    return error.stdout;
  });
  return Number(/(\d+)\ttotal\n$/.exec(report)?.[1]);
}
