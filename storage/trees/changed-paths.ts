import { readdirSync } from "node:fs";
import { dirname, join } from "node:path";
import { ownMode, runTool } from "../backup/tools.ts";
import { entryAt } from "./guest-tree.ts";

export interface ChangedPaths {
  /** Files and folders that were written or deleted. */
  paths: string[];
  /**
   * For each written folder that the base has too, an entry that only the base has. If the guest
   * cannot see it, the folder was replaced and not merely written to.
   */
  witnesses: string[];
}

/**
 * Where a layer over a clean checkout has changed since a moment, read from the layer alone. The
 * guest may be running: `find` follows no link, even in a race.
 */
export async function changedPaths(
  upper: string,
  base: string,
  sinceMs: number,
): Promise<ChangedPaths> {
  const skipped = ["(", "-path", "./.git", "-o", "-name", "node_modules", "-type", "d", ")"];
  const listing = await runTool(
    ["find", "-mindepth", "1", "-printf", "%y %C@ %P\\0", ...skipped, "-prune"],
    { cwd: upper, mode: ownMode, tolerated: 1 },
  );
  const written = new Set<string>();
  const shared = new Set(["."]);
  const paths: string[] = [];
  for (const row of listing.split("\0").slice(0, -1)) {
    const [type, seconds] = row.split(" ", 2) as [string, string];
    const path = row.slice(type.length + seconds.length + 2);
    if (path === ".git" || !shared.has(dirname(path))) continue;
    written.add(path);
    const isShared =
      type === "d" && entryAt(base, Buffer.from(path).toString("latin1"))?.isDirectory();
    if (type === "d" && /(^|\/)node_modules$/.test(path)) {
      // Only one that holds tracked files needs git's word.
      if (isShared) paths.push(path);
    } else if (isShared) {
      shared.add(path);
    } else if (type === "d" || Number(seconds) * 1000 >= Math.floor(sinceMs)) {
      paths.push(path);
    }
  }
  shared.delete(".");
  const witnesses = [...shared].flatMap(
    (folder) =>
      readdirSync(join(base, folder))
        .map((name) => `${folder}/${name}`)
        .find((path) => !written.has(path)) ?? [],
  );
  return { paths, witnesses };
}
