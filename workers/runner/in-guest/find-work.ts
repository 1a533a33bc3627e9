import { chmodSync, lstatSync } from "node:fs";
import { basename } from "node:path";
import type { BuiltFiles } from "./built-files.ts";
import {
  berthFolder,
  childrenOf,
  entryAt,
  filesAt,
  git,
  gitIn,
  isWithin,
  type RawPath,
  raw,
  records,
} from "./checkout-files.ts";
import { type Difference, differences, unknownSubmodule } from "./differences.ts";
import { isGitAsLeft } from "./git-as-left.ts";
import { describe, isIntact, lfsObjects, loadPlaced, type Placed } from "./placed.ts";

export interface Held {
  /** Absent if git could not count. */
  leftBehind?: { uncommittedChanges: number; unpushedCommits: number };
}

export interface Work extends Held {
  /** Paths to take from the workspace; one that is not there was deleted. */
  paths: RawPath[];
  /** The archive holds everything, and builds on no commit. */
  isWhole: boolean;
}

/** Null if the workspace holds none. If git cannot say what changed, everything is work. */
export function findWork(
  built: BuiltFiles,
  bases: string[],
  hasBases: boolean,
  written: RawPath[],
): Work | null {
  try {
    const work = askGit(built, bases, written);
    if (!work || hasBases) return work;
  } catch {
    chmodSync(".", lstatSync(".").mode | 0o700);
  }
  return { paths: [...childrenOf("."), ...built.vendored], isWhole: true };
}

/** All of `.git` but what Berth brings from the host. */
export function gitState(): RawPath[] {
  const brought = [".git/objects", ".git/modules", ".git/lfs", berthFolder];
  return childrenOf(".git").filter((path) => !brought.includes(path));
}

function askGit(built: BuiltFiles, bases: string[], written: RawPath[]): Work | null {
  if (!entryAt(".git")?.isDirectory()) throw new Error(".git is not a folder");
  const placed = loadPlaced();
  const changes = differences(written).filter(
    (found) => found.code === unknownSubmodule || !built.covers(found),
  );
  const inSubmodules = submoduleWork(placed, changes);
  const beside = [...inSubmodules.paths, ...newLfsObjects(placed, ".git")];
  const count = (...tips: string[]): number => countCommits(".", tips, bases);
  const isUntouched = changes.length + beside.length + looseObjects().length === 0;
  if (isUntouched && isGitAsLeft() && count("--all", "--reflog") === 0) return null;

  const packs = packNewObjects(bases);
  // A submodule that moved to another commit is saved by its own files, not as a folder.
  const intact = new Set(placed.submodules.filter(isIntact).map(({ path }) => raw(path)));
  const paths = [...changes.map(({ path }) => path), ...committed(".", bases[0] as string)];
  return {
    paths: [
      ...[...paths, ...beside].filter((path) => !intact.has(path)),
      ...gitState(),
      ...looseObjects(),
      ...packs,
    ],
    isWhole: false,
    leftBehind: {
      uncommittedChanges: new Set(changes.flatMap(({ code, path }) => (code === "!!" ? [] : path)))
        .size,
      unpushedCommits: count("--branches", "HEAD") + inSubmodules.commits,
    },
  };
}

/** A submodule's git folder is saved with all its history, which no archive keeps beside it. */
function submoduleWork(
  placed: Placed,
  changes: Difference[],
): { paths: RawPath[]; commits: number } {
  const paths = unknownUnder(".git/modules", Object.keys(placed.gitDirs).map(raw));
  let commits = 0;
  for (const submodule of placed.submodules) {
    if (!isIntact(submodule)) paths.push(raw(submodule.path));
  }
  for (const [gitDir, { sha, asLeft }] of Object.entries(placed.gitDirs)) {
    const submodule = placed.submodules.find((each) => each.gitDir === gitDir && isIntact(each));
    const isStaged = ({ path, code }: Difference): boolean =>
      !" ?!".includes(code.charAt(0)) && path.startsWith(raw(`${submodule?.path}/`));
    paths.push(...newLfsObjects(placed, gitDir));
    if (describe(gitDir) === asLeft && !changes.some(isStaged)) continue;
    if (!entryAt(raw(gitDir))?.isDirectory()) continue;
    paths.push(...childrenOf(raw(gitDir)).filter((path) => !/\/(lfs|modules)$/.test(path)));
    if (!submodule) continue;
    paths.push(...committed(submodule.path, sha));
    commits += countCommits(submodule.path, ["--branches", "HEAD"], [sha]);
  }
  return { paths, commits };
}

/** The git folders of submodules that the thread added. */
function unknownUnder(path: RawPath, gitDirs: RawPath[]): RawPath[] {
  if (!entryAt(path)) return [];
  if (gitDirs.includes(path)) return unknownUnder(`${path}/modules`, gitDirs);
  if (!gitDirs.some((gitDir) => isWithin(gitDir, path))) return [path];
  return childrenOf(path).flatMap((child) => unknownUnder(child, gitDirs));
}

function newLfsObjects({ lfs }: Placed, gitDir: string): RawPath[] {
  const brought = new Set(lfs[gitDir]);
  return lfsObjects(gitDir).filter((path) => !brought.has(basename(path)));
}

function committed(folder: string, base: string): RawPath[] {
  const flags = ["-r", "-z", "--name-only", "--ignore-submodules=none"];
  const paths = records(gitIn(folder, ["diff-tree", ...flags, base, "HEAD", "--"]));
  return folder === "." ? paths : paths.map((path) => `${raw(folder)}/${path}`);
}

/** Those that neither Berth brought nor the forge has. */
function countCommits(folder: string, tips: string[], bases: string[]): number {
  const known = [...bases, "--remotes=origin"];
  return Number(gitIn(folder, ["rev-list", "--count", ...tips, "--not", ...known, "--"]));
}

function packNewObjects(bases: string[]): RawPath[] {
  const everything = ["--revs", "--all", "--reflog", "--indexed-objects"];
  const names = git(
    ["pack-objects", "--quiet", "--non-empty", ...everything, ".git/objects/pack/pack"],
    bases.map((sha) => `^${sha}\n`).join(""),
  ).match(/\w+/g);
  if (!names) return [];
  git(["prune-packed", "--quiet"]);
  return names.flatMap((name) =>
    ["pack", "idx"].map((kind) => `.git/objects/pack/pack-${name}.${kind}`),
  );
}

/** Berth and the git door bring only packs, so these are the thread's. No ref need reach one: an autostash, say. */
function looseObjects(): RawPath[] {
  return childrenOf(".git/objects")
    .filter((path) => /\/[0-9a-f]{2}$/.test(path))
    .flatMap(filesAt);
}
