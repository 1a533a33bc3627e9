import { type FSWatcher, watch } from "node:fs";
import { dirname } from "node:path";
import { BerthError } from "../../../actors/error.ts";
import { onDisk, type RawPath } from "../../transfer/names.ts";
import { codeOf } from "../../transfer/refusal.ts";
import { isClosed, isGone, walk } from "../../transfer/walk.ts";

/** For all watches of a sandbox together. */
const maxFolders = 20_000;

/** Paths whose change the caller has not read yet. */
const maxPendingPaths = 50_000;

let folderCount = 0;

/** Notes the paths at which something happened. Node's recursive watch would hold every file. */
export class WatchedFolders {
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
      const watcher = watch(onDisk(`${folder}/.`), "buffer", (event, name) =>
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

  /** Forgets a folder and those in it, and answers their watchers, which are still open. */
  #release(folder: RawPath): FSWatcher[] {
    const watched = this.#watched.get(folder);
    if (!watched) return [];
    folderCount--;
    this.#watched.delete(folder);
    this.#watched.get(dirname(folder))?.below.delete(folder);
    return [watched.watcher, ...[...watched.below].flatMap((child) => this.#release(child))];
  }

  /** For a path that may hold another folder now. The old watchers last until the new ones stand. */
  async *renew(path: RawPath, isFolder: boolean): AsyncGenerator<RawPath, void> {
    const old = this.#release(path);
    try {
      if (isFolder) yield* this.addTree(path);
    } finally {
      for (const watcher of old) watcher.close();
    }
  }

  close(): void {
    for (const { watcher } of this.#watched.values()) watcher.close();
    folderCount -= this.#watched.size;
  }

  #note(folder: RawPath, name: RawPath, isRenamed: boolean): void {
    if (name !== "." && this.#isExcluded(name)) return;
    const path = name === "." ? folder : `${folder}/${name}`;
    if (this.pending.size >= maxPendingPaths) this.hasOverflowed = true;
    else this.pending.set(path, isRenamed || this.pending.get(path) === true);
    this.wake();
  }
}
