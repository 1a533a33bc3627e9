import { type FSWatcher, watch as watchFolder } from "node:fs";
import { basename, dirname } from "node:path";
import { BerthError } from "../../../actors/error.ts";
import { bytes, type RawPath } from "../../transfer/names.ts";
import { excluding } from "../../transfer/pack.ts";
import { codeOf } from "../../transfer/refusal.ts";
import { breathe, isClosed, isGone, statsAt, walk } from "../../transfer/walk.ts";
import type { Query } from "./calls.ts";
import { kindOf, shownPath } from "./entries.ts";
import { existing, locate } from "./locate.ts";

/** For all watches of a sandbox together. */
const maxFolders = 20_000;
const maxWatches = 32;

/** Paths whose change the caller has not read yet. */
const maxPendingPaths = 50_000;

/** The many writes of one save become one event. */
const gatherMs = 25;

let folderCount = 0;
let watchCount = 0;

/** Notes the paths at which something happened. Node's recursive watch would hold every file. */
class Folders {
  /** For each path, whether it may have been made, removed or replaced. */
  readonly pending = new Map<RawPath, boolean>();
  hasOverflowed = false;
  wake: () => void = () => {};
  readonly #watched = new Map<RawPath, { watcher: FSWatcher; below: Set<RawPath> }>();
  readonly #isExcluded: (name: RawPath) => boolean;

  constructor(isExcluded: (name: RawPath) => boolean) {
    this.#isExcluded = isExcluded;
  }

  add(folder: RawPath): void {
    if (this.#watched.has(folder)) return;
    if (folderCount >= maxFolders) {
      const advice = "Watch a smaller folder, or `exclude` some.";
      throw new BerthError("too-large", `A sandbox watches up to ${maxFolders} folders. ${advice}`);
    }
    try {
      // An event about the folder itself carries the path's last name, which no child must share.
      const watcher = watchFolder(bytes(`${folder}/.`), "buffer", (event, name) =>
        this.#note(folder, name?.toString("latin1") ?? ".", event === "rename"),
      );
      this.#watched.set(folder, { watcher: watcher.on("error", () => {}), below: new Set() });
      this.#watched.get(dirname(folder))?.below.add(folder);
      folderCount++;
    } catch (error) {
      if (!isGone(error) && codeOf(error) !== "EACCES") throw error;
    }
  }

  /** Yields all that is in the folder. Each folder is watched before it is read. */
  async *addTree(folder: RawPath): AsyncGenerator<RawPath, void> {
    this.add(folder);
    if (isClosed(folder)) return;
    const options = { isExcluded: this.#isExcluded, isLenient: true };
    for await (const { path, isFolder } of walk(folder, options)) {
      if (isFolder) this.add(path);
      yield path;
    }
  }

  drop(folder: RawPath): void {
    const watched = this.#watched.get(folder);
    if (!watched) return;
    watched.watcher.close();
    folderCount--;
    this.#watched.delete(folder);
    this.#watched.get(dirname(folder))?.below.delete(folder);
    for (const child of watched.below) this.drop(child);
  }

  close(): void {
    for (const folder of this.#watched.keys()) this.drop(folder);
  }

  #note(folder: RawPath, name: RawPath, isRenamed: boolean): void {
    if (name !== "." && this.#isExcluded(name)) return;
    const path = name === "." ? folder : `${folder}/${name}`;
    if (this.pending.size >= maxPendingPaths) this.hasOverflowed = true;
    else this.pending.set(path, isRenamed || this.pending.get(path) === true);
    this.wake();
  }
}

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
  const folders = new Folders(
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
        if (isRenamed) folders.drop(path);
        if (isRenamed && stats?.isDirectory() && (isTree || path === top)) {
          for await (const found of folders.addTree(path)) yield eventAt(found);
        }
        await breathe();
      }
    }
  } finally {
    watchCount--;
    folders.close();
  }
}
