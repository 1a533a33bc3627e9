import type { Stats } from "node:fs";
import { relative } from "node:path";
import { type RawPath, toRaw, toText } from "../../transfer/names.ts";
import { excluding, targetOf } from "../../transfer/pack.ts";
import { statsAt, walk } from "../../transfer/walk.ts";
import type { Query } from "./calls.ts";
import { existing, expectFolder, locate } from "./locate.ts";

/** The path that a caller is told. */
export const shownPath = (root: RawPath, path: RawPath): string =>
  toText(relative(root, path)) || ".";

export function kindOf(stats: Stats): string {
  if (stats.isFile()) return "file";
  if (stats.isDirectory()) return "folder";
  return stats.isSymbolicLink() ? "symlink" : "other";
}

function describe(root: RawPath, path: RawPath, stats: Stats): object {
  return {
    path: shownPath(root, path),
    kind: kindOf(stats),
    size: stats.isDirectory() ? 0 : stats.size,
    mode: (stats.mode & 0o777).toString(8).padStart(3, "0"),
    modifiedAt: stats.mtime.toISOString(),
    target: stats.isSymbolicLink() ? toText(targetOf(path)) : undefined,
  };
}

export function stat({ path, root, follow }: Omit<Query<"stat">, "ask">): object {
  const place = locate({ path, root }, { follow });
  return describe(place.root, place.target, existing(place));
}

export async function* list(query: Query<"list">): AsyncGenerator<object, void> {
  const place = locate(query);
  existing(place);
  expectFolder(place);
  const { root, target } = place;
  const after = query.after ? relative(target, `${root}/${toRaw(query.after)}`).split("/") : [];
  const options = { depth: query.depth, isExcluded: excluding(query.exclude), isLenient: true };
  let count = 0;
  for await (const { path } of walk(target, { ...options, after })) {
    const stats = statsAt(path);
    if (!stats) continue;
    yield describe(root, path, stats);
    if (++count === query.limit) return;
  }
}
