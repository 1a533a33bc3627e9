import { chmodSync, lstatSync, mkdtempSync, rmdirSync, rmSync, writeFileSync } from "node:fs";
import { BuiltFiles, differences } from "./built-files.ts";
import {
  berthFolder,
  bytes,
  childrenOf,
  entryAt,
  git,
  type RawPath,
  records,
  run,
} from "./checkout-files.ts";
import { isGitAsLeft } from "./git-as-left.ts";

/*
 * A salvage is a tar to unpack over a checkout of its base commit: each file that differs from
 * that commit, a pack of the objects that its history lacks, and all of `.git` but the objects.
 * Branches, stashes, the index and a half-done rebase so come back as they were.
 */

export interface Held {
  /** Absent if git could not count. */
  leftBehind?: { uncommittedChanges: number; unpushedCommits: number };
}

interface Work extends Held {
  /** Paths to take from the workspace; one that is not there was deleted. */
  paths: RawPath[];
  /** Git could not say what changed, so the archive holds everything. */
  isWhole: boolean;
}

/** The archive's list of what to clear away before unpacking. */
const listName = "berth-salvage.json";

interface Contents extends Pick<Work, "paths" | "isWhole"> {
  /** Absent if the workspace had no `.git` at all. */
  isGitFolder?: boolean;
}

/** Writes the archive, if the workspace holds any work. `bases[0]` is its base. */
export function salvage(archive: string, bases: string[]): Held | null {
  const built = BuiltFiles.load();
  const work = findWork(built, bases);
  if (!work) return null;

  const { paths, isWhole, ...held } = work;
  const folder = mkdtempSync(`${archive}.`);
  const members = new Set<RawPath>();
  for (const path of paths) if (entryAt(path)) collect(path, built, members);
  const contents: Contents = { paths, isWhole, isGitFolder: entryAt(".git")?.isDirectory() };
  writeFileSync(`${folder}/${listName}`, JSON.stringify(contents), "latin1");
  const input = [...members].map((path) => `./${path}\0`).join("");
  const list = ["--no-recursion", "--null", "--verbatim-files-from", "--files-from=-"];
  const create = ["--create", "--sparse", "--use-compress-program=gzip -1", `--file=${archive}`];
  run("tar", [...create, "-C", folder, listName, "-C", process.cwd(), ...list], input);
  return held;
}

function findWork(built: BuiltFiles, bases: string[]): Work | null {
  try {
    return askGit(built, bases);
  } catch {
    chmodSync(".", lstatSync(".").mode | 0o700);
    return { paths: [...childrenOf("."), ...built.vendored], isWhole: true };
  }
}

function askGit(built: BuiltFiles, bases: string[]): Work | null {
  if (!entryAt(".git")?.isDirectory()) throw new Error(".git is not a folder");
  const changes = differences().filter((difference) => !built.covers(difference));
  const unwatched = unwatchedPaths();
  const count = (...tips: string[]): number =>
    Number(git(["rev-list", "--count", ...tips, "--not", ...bases, "--"]));
  const isUntouched = changes.length + unwatched.length + looseObjects().length === 0;
  if (isUntouched && isGitAsLeft() && count("--all", "--reflog") === 0) return null;

  const committed = git(["diff-tree", "-r", "-z", "--name-only", bases[0] as string, "HEAD", "--"]);
  const everything = ["--revs", "--all", "--reflog", "--indexed-objects"];
  const packs = git(
    ["pack-objects", "--quiet", "--non-empty", ...everything, ".git/objects/pack/pack"],
    bases.map((sha) => `^${sha}\n`).join(""),
  );
  git(["prune-packed", "--quiet"]);
  return {
    paths: [
      ...changes.map(({ path }) => path),
      ...unwatched,
      ...records(committed),
      ...gitState(),
      ...looseObjects(),
      ...(packs.match(/\w+/g) ?? []).flatMap((name) =>
        ["pack", "idx"].map((kind) => `.git/objects/pack/pack-${name}.${kind}`),
      ),
    ],
    isWhole: false,
    leftBehind: {
      uncommittedChanges: changes.filter(({ code }) => code !== "!!").length,
      unpushedCommits: count("--branches", "HEAD"),
    },
  };
}

/** Tracked paths whose changes `git status` does not show: flagged files, and submodules in use. */
function unwatchedPaths(): RawPath[] {
  return records(git(["ls-files", "-z", "-v", "--stage"])).flatMap((row) => {
    const path = row.slice(row.indexOf("\t") + 1);
    const isSubmodule = row.startsWith("160000", 2) && entryAt(path)?.isDirectory();
    return /^[a-zS]/.test(row) || (isSubmodule && childrenOf(path).length > 0) ? [path] : [];
  });
}

/** Berth brings only packs, so these are the thread's. No ref need reach one: an autostash, say. */
function looseObjects(): RawPath[] {
  return childrenOf(".git/objects")
    .filter((path) => /\/[0-9a-f]{2}$/.test(path))
    .flatMap(childrenOf);
}

function gitState(): RawPath[] {
  return childrenOf(".git").filter((path) => path !== ".git/objects" && path !== berthFolder);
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
