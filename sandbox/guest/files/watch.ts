import { basename, dirname } from "node:path";
import { BerthError } from "../../../actors/error.ts";
import type { RawPath } from "../../transfer/names.ts";
import { excluding } from "../../transfer/pack.ts";
import { breathe, statsAt } from "../../transfer/walk.ts";
import type { Query } from "./calls.ts";
import { kindOf, shownPath } from "./entries.ts";
import { existing, locate } from "./locate.ts";
import { WatchedFolders } from "./watched-folders.ts";

const maxWatches = 32;

/** The many writes of one save become one event. */
const gatherMs = 25;

let watchCount = 0;

/** Each event tells what is at a path now, so a file that changes often costs one event a round. */
export async function* watch(
  query: Query<"watch">,
  left: Promise<void>,
): AsyncGenerator<object, void> {
  const place = locate(query);
  const { root, target } = place;
  const isTree = existing(place).isDirectory();
  if (watchCount >= maxWatches) {
    throw new BerthError("too-large", `A sandbox has up to ${maxWatches} watches. End one first.`);
  }
  // A file is watched through its folder, since editors save by replacing it.
  const top = isTree ? target : dirname(target);
  const folders = new WatchedFolders(
    isTree ? excluding(query.exclude) : (name) => name !== basename(target),
  );
  const eventAt = (path: RawPath, stats = statsAt(path)): object =>
    stats
      ? { type: "changed", path: shownPath(root, path), kind: kindOf(stats) }
      : { type: "removed", path: shownPath(root, path) };
  let isWanted = true;
  left.then(() => {
    isWanted = false;
    folders.wake();
  });

  watchCount++;
  try {
    if (isTree) for await (const _ of folders.addTree(top));
    else folders.add(top);
    yield { type: "ready" };
    while (isWanted) {
      if (folders.pending.size === 0)
        await new Promise<void>((resolve) => (folders.wake = resolve));
      await new Promise((resolve) => setTimeout(resolve, gatherMs));
      for (const [path, isRenamed] of [...folders.pending]) {
        if (folders.hasOverflowed) return yield { type: "end", reason: "overflow" };
        folders.pending.delete(path);
        const stats = statsAt(path);
        if (path === top && !stats?.isDirectory()) return yield { type: "end", reason: "removed" };
        if (path !== top) yield eventAt(path, stats);
        if (isRenamed) {
          const isFolder = stats?.isDirectory() === true && (isTree || path === top);
          for await (const found of folders.renew(path, isFolder)) yield eventAt(found);
        }
        await breathe();
      }
    }
  } finally {
    watchCount--;
    folders.close();
  }
}
