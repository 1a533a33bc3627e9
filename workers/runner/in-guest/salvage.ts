import {
  chmodSync,
  lstatSync,
  mkdirSync,
  mkdtempSync,
  rmdirSync,
  rmSync,
  writeFileSync,
} from "node:fs";
import { dirname } from "node:path";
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
  moves?: LayerMarks["moves"];
}

/** What a thread did to files that its layer does not hold. */
export interface LayerMarks {
  /** Where nothing of the snapshot is left: deleted paths, and folders made again or moved over. */
  hidden: RawPath[];
  /** The snapshot's folders that were renamed, each parent before its children. */
  moves: [from: RawPath, to: RawPath][];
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
  /** Given if the checkout is only the thread's layer. */
  marks?: LayerMarks;
}

/** Writes the archive, if the workspace holds any work. */
export function salvage(order: SalvageOrder): Held | null {
  const { archive, bases, hasBases, written, marks } = order;
  const built = BuiltFiles.load();
  const work = marks ? layerWork(built, marks) : findWork(built, bases, hasBases, written);
  if (!work) return null;
  const { paths, isWhole, ...held } = work;
  if (!archive) return held;

  const members = new Set<RawPath>();
  for (const path of paths) if (entryAt(path)) collect(path, built, members);
  const isGitFolder = marks ? undefined : entryAt(".git")?.isDirectory();
  const contents: Contents = { paths, isWhole, isGitFolder, moves: marks?.moves };
  const folder = `${archive}.list`;
  mkdirSync(folder, { recursive: true });
  writeFileSync(`${folder}/${listName}`, JSON.stringify(contents), "latin1");
  const input = [...members].map((path) => `./${path}\0`).join("");
  const list = ["--no-recursion", "--null", "--verbatim-files-from", "--files-from=-"];
  const create = ["--create", "--sparse", "--use-compress-program=gzip -1", `--file=${archive}`];
  run("tar", [...create, "-C", folder, listName, "-C", process.cwd(), ...list], { input });
  return held;
}

/** Only hidden folders are named, since a restore clears the files in one that the layer lacks. */
function layerWork(built: BuiltFiles, { hidden }: LayerMarks): Work {
  const found = new Set<RawPath>();
  for (const path of childrenOf(".")) collect(path, built, found);
  const files = [...found].filter((path) => !lstatSync(bytes(path)).isDirectory());
  // A built folder is not saved, so it must not be cleared.
  const cleared = hidden.filter((path) => found.has(path) || !entryAt(path));
  return { paths: [...files, ...cleared], isWhole: false };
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
  const { paths, isWhole, isGitFolder, moves = [] }: Contents = JSON.parse(list);

  // A workspace that had lost its `.git` keeps the new one.
  const oldGit = isGitFolder ? gitState() : isGitFolder === false ? [".git"] : [];
  const replaced = isWhole
    ? records(git(["ls-files", "-z", ":!:**/node_modules/**", ":!:node_modules"]))
    : paths;
  const lifted = lift(moves);
  for (const path of [...replaced, ...oldGit].sort()) {
    clear(path);
    const folder = lifted.get(path);
    if (folder) move(folder, path);
  }
  // New times, so that a build sees the restored sources as newer than the snapshot's output.
  run("tar", [...extract, "--same-permissions", "--touch", "--anchored", `--exclude=${listName}`]);
  rmSync(archive);
}

/** Sets renamed folders aside, children first, and answers where each waits, by its new name. */
function lift(moves: LayerMarks["moves"]): Map<RawPath, RawPath> {
  const lifted = new Map<RawPath, RawPath>();
  for (const [from, to] of [...moves].sort(([a], [b]) => b.length - a.length)) {
    if (!entryAt(from)?.isDirectory()) continue;
    const aside = mkdtempSync(".berth-moved-");
    move(from, aside);
    lifted.set(to, aside);
  }
  return lifted;
}

/** An overlay may refuse a rename, and `mv` then copies. Arguments could not carry raw paths. */
function move(from: RawPath, to: RawPath): void {
  mkdirSync(bytes(dirname(to)), { recursive: true });
  run("xargs", ["-0", "mv", "-T", "--"], { input: `${from}\0${to}\0` });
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
