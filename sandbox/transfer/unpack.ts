import {
  closeSync,
  linkSync,
  mkdirSync,
  openSync,
  renameSync,
  symlinkSync,
  unlinkSync,
  writeFileSync,
} from "node:fs";
import { dirname } from "node:path";
import { BerthError } from "../../actors/error.ts";
import { draftName, onDisk, type RawPath, show } from "./names.ts";
import { badArchive, codeOf, refusal, refused } from "./refusal.ts";
import { types } from "./tar-format.ts";
import { type Entry, readTar } from "./tar-reader.ts";
import { breathe, childrenOf, isClosed, nearestPresent, removeTree, statsAt } from "./walk.ts";

export interface UnpackOptions {
  /** If given, a symlink that may lead out of the folder is left out, and reported here. */
  onOutsideLink?(path: RawPath): void;
}

/**
 * Adds a hostile tar's entries to a folder, and answers the bytes of its files. They gather in a
 * draft first, so an archive that is cut off or refused changes nothing. No symlink is followed,
 * neither the archive's nor the folder's own.
 */
export async function unpack(
  archive: AsyncIterable<Uint8Array>,
  folder: RawPath,
  options: UnpackOptions = {},
): Promise<number> {
  const draft = `${nearestPresent(folder)}/${draftName()}`;
  const tree = `${draft}/tree`;
  try {
    mkdirSync(onDisk(draft), 0o700);
    mkdirSync(onDisk(tree));
    // A `git add` that runs meanwhile must not take it.
    writeFileSync(onDisk(`${draft}/.gitignore`), "*\n");
    const stage = new Stage(tree, options);
    let count = 0;
    for await (const entry of readTar(archive)) {
      await stage.add(entry).catch((error) => Promise.reject(refusal(entry.name, error)));
      count += entry.size;
      await breathe();
    }
    mkdirSync(onDisk(dirname(folder)), { recursive: true });
    // The first pass only looks for what is in the way.
    await merge(tree, folder, true, () => {});
    await merge(tree, folder, true, (from, to) => renameSync(onDisk(from), onDisk(to)));
    return count;
  } catch (error) {
    throw refusal(folder, error);
  } finally {
    await removeTree(draft).catch(() => {});
  }
}

/** A new folder that holds only what the archive made. */
class Stage {
  readonly #tree: RawPath;
  readonly #options: UnpackOptions;
  /** Known to be reached through folders alone. That lasts, since no folder is ever replaced. */
  #lastParent: RawPath;

  constructor(tree: RawPath, options: UnpackOptions) {
    this.#tree = tree;
    this.#options = options;
    this.#lastParent = tree;
  }

  async add({ type, name, target, mode, content }: Entry): Promise<void> {
    const names = namesOf(name);
    if (names.length === 0 && type === types.folder) return;
    const path = this.#reach(names);
    if (type === types.folder) {
      if (!statsAt(path)?.isDirectory()) replacing(path, (at) => mkdirSync(at, mode | 0o700));
    } else if (type === types.file) {
      const file = replacing(path, (at) => openSync(at, "wx", mode));
      try {
        for await (const chunk of content) writeFileSync(file, chunk);
      } finally {
        closeSync(file);
      }
    } else if (type === types.symlink) {
      const { onOutsideLink } = this.#options;
      if (onOutsideLink && mayLeave(target, names.length - 1)) onOutsideLink(names.join("/"));
      else replacing(path, (at) => symlinkSync(onDisk(target), at));
    } else if (type === types.hardLink) {
      const original = this.#reach(namesOf(target));
      if (!statsAt(original)?.isFile())
        throw badArchive(`links ${show(name)} to no file of its own`);
      if (original !== path) replacing(path, (at) => linkSync(onDisk(original), at));
    } else {
      throw badArchive(`holds ${show(name)}, which is no plain file, folder or link`);
    }
  }

  /** Makes an entry's folders, and answers its path. */
  #reach(names: RawPath[]): RawPath {
    if (names.length === 0) throw badArchive("has an entry without a name");
    const path = `${this.#tree}/${names.join("/")}`;
    if (`${this.#lastParent}/`.startsWith(`${dirname(path)}/`)) return path;
    let parent = this.#tree;
    for (const name of names.slice(0, -1)) {
      parent += `/${name}`;
      const stats = statsAt(parent);
      if (!stats) mkdirSync(onDisk(parent));
      else if (!stats.isDirectory())
        throw badArchive(`puts ${show(names.join("/"))} below a file or symlink`);
    }
    this.#lastParent = parent;
    return path;
  }
}

function namesOf(path: RawPath): RawPath[] {
  const names = path.split("/").filter((name) => name !== "" && name !== ".");
  const isForeign = process.platform === "win32" && /[\\:]/.test(path);
  if (path.startsWith("/") || names.includes("..") || isForeign) {
    throw badArchive(`holds ${show(path)}, which leads out of its folder`);
  }
  return names;
}

/** Of two entries with one name the later counts, as with tar. A folder is never replaced. */
function replacing<Result>(path: RawPath, make: (at: string | Buffer) => Result): Result {
  try {
    return make(onDisk(path));
  } catch (error) {
    if (codeOf(error) !== "EEXIST") throw error;
    if (statsAt(path)?.isDirectory()) throw badArchive("has a folder and a file of one name");
    unlinkSync(onDisk(path));
    return make(onDisk(path));
  }
}

/** A `..` after a name could climb from wherever another symlink has led. */
function mayLeave(target: RawPath, depth: number): boolean {
  const names = target.split("/").filter((name) => name !== "" && name !== ".");
  const climbs = names.slice(0, names.lastIndexOf("..") + 1);
  return target.startsWith("/") || climbs.length > depth || climbs.some((name) => name !== "..");
}

async function merge(
  from: RawPath,
  to: RawPath,
  isFolder: boolean,
  place: (from: RawPath, to: RawPath) => void,
): Promise<void> {
  await breathe();
  const present = statsAt(to);
  if (present && present.isDirectory() !== isFolder) {
    const problem = isFolder
      ? "is no folder, and the copy has one"
      : "is a folder, and the copy has a file";
    throw new BerthError("file-exists", `${show(to)} ${problem} there. Remove it first.`);
  }
  if (!present || !isFolder) return place(from, to);
  if (isClosed(to) || !(present.mode & 0o200)) throw refused(to, "EACCES");
  for await (const child of childrenOf(from)) {
    await merge(`${from}/${child.name}`, `${to}/${child.name}`, child.isFolder, place);
  }
}
