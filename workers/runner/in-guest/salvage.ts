import { chmodSync, lstatSync, mkdirSync, rmdirSync, rmSync, writeFileSync } from "node:fs";
import { BuiltFiles } from "./built-files.ts";
import { bytes, childrenOf, entryAt, git, type RawPath, records, run } from "./checkout-files.ts";
import { findWork, gitState, type Held, type Work } from "./find-work.ts";

/*
 * A salvage is a tar to unpack over a checkout of its base commit: each file that differs from
 * that commit, a pack of the objects that its history lacks, and all of `.git` but the objects.
 * Branches, stashes, the index and a half-done rebase so come back as they were.
 */

/** The archive's list of what to clear away before unpacking. */
const listName = "berth-salvage.json";

interface Contents extends Pick<Work, "paths" | "isWhole"> {
  /** Absent if the workspace had no `.git`, or only a part of one. */
  isGitFolder?: boolean;
}

export interface SalvageOrder {
  /** Null only asks whether there is work. */
  archive: string | null;
  /** The commits that the workspace was given, its own first. */
  bases: string[];
  /** False if the host has lost them, so that the archive must stand alone. */
  hasBases: boolean;
  /** Files that the host saw written. */
  written: RawPath[];
  /** Given if the checkout is only the thread's layer: the paths that the thread deleted. */
  deleted?: RawPath[];
}

/** Writes the archive, if the workspace holds any work. */
export function salvage(order: SalvageOrder): Held | null {
  const { archive, bases, hasBases, written, deleted } = order;
  const built = BuiltFiles.load();
  const work = deleted ? layerWork(built, deleted) : findWork(built, bases, hasBases, written);
  if (!work) return null;
  const { paths, isWhole, ...held } = work;
  if (!archive) return held;

  const members = new Set<RawPath>();
  for (const path of paths) if (entryAt(path)) collect(path, built, members);
  const isGitFolder = deleted ? undefined : entryAt(".git")?.isDirectory();
  const contents: Contents = { paths, isWhole, isGitFolder };
  const folder = `${archive}.list`;
  mkdirSync(folder, { recursive: true });
  writeFileSync(`${folder}/${listName}`, JSON.stringify(contents), "latin1");
  const input = [...members].map((path) => `./${path}\0`).join("");
  const list = ["--no-recursion", "--null", "--verbatim-files-from", "--files-from=-"];
  const create = ["--create", "--sparse", "--use-compress-program=gzip -1", `--file=${archive}`];
  run("tar", [...create, "-C", folder, listName, "-C", process.cwd(), ...list], { input });
  return held;
}

/** No folder is named, since a restore would clear the files in it that the layer lacks. */
function layerWork(built: BuiltFiles, deleted: RawPath[]): Work {
  const found = new Set<RawPath>();
  for (const path of childrenOf(".")) collect(path, built, found);
  const files = [...found].filter((path) => !lstatSync(bytes(path)).isDirectory());
  return { paths: [...files, ...deleted], isWhole: false };
}

function collect(path: RawPath, built: BuiltFiles, members: Set<RawPath>): void {
  const entry = lstatSync(bytes(path));
  if (entry.isSocket() || (entry.isDirectory() && built.isFolder(path))) return;
  members.add(path);
  const readable = entry.isDirectory() ? 0o500 : 0o400;
  if ((entry.mode & readable) !== readable) chmodSync(bytes(path), entry.mode | readable);
  if (entry.isDirectory()) for (const child of childrenOf(path)) collect(child, built, members);
}

/** Unpacks a salvage over a new checkout of its base commit. */
export function restore(archive: string): void {
  const extract = ["--extract", "--gzip", `--file=${archive}`];
  const list = run("tar", [...extract, "--to-stdout", "--occurrence", listName]);
  const { paths, isWhole, isGitFolder }: Contents = JSON.parse(list);

  // A workspace that had lost its `.git` keeps the new one.
  const oldGit = isGitFolder ? gitState() : isGitFolder === false ? [".git"] : [];
  const replaced = isWhole
    ? records(git(["ls-files", "-z", ":!:**/node_modules/**", ":!:node_modules"]))
    : paths;
  for (const path of [...replaced, ...oldGit].sort()) clear(path);
  // New times, so that a build sees the restored sources as newer than the snapshot's output.
  run("tar", [...extract, "--same-permissions", "--touch", "--anchored", `--exclude=${listName}`]);
  rmSync(archive);
}

/** Removes a path, and the folders that this leaves empty. */
function clear(path: RawPath): void {
  if (!entryAt(path)) return;
  rmSync(bytes(path), { recursive: true });
  for (let end = path.lastIndexOf("/"); end > 0; end = path.lastIndexOf("/", end - 1)) {
    const parent = path.slice(0, end);
    if (childrenOf(parent).length > 0) return;
    rmdirSync(bytes(parent));
  }
}
