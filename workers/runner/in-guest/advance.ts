import { existsSync, rmSync } from "node:fs";
import { BuiltFiles } from "./built-files.ts";
import { bytes, git, gitIn, isWithin, raw, run } from "./checkout-files.ts";
import { differences, unknownSubmodule } from "./differences.ts";
import { bash, isGitAsLeft, noteGitAsLeft, switchBranch } from "./git-as-left.ts";
import { changesFor, type Lack, lacksOf, place } from "./place.ts";
import { isIntact, loadPlaced, type Part, type Placed, placedNotes } from "./placed.ts";

export interface MoveOrder {
  ref: string;
  sha: string;
  /** Empty if the commit has neither submodules nor LFS files. */
  parts: Part[];
  /** Whether the host has answered this order's lacks. */
  isSupplied: boolean;
}

/** Checks a commit out with its submodules and LFS files, or says what that needs. */
export function switchTo({ ref, sha, parts, isSupplied }: MoveOrder): Lack[] | true {
  const placed = loadPlaced();
  const lacks = isSupplied ? [] : lacksOf(parts, placed);
  if (lacks.length > 0) return lacks;
  move(parts, placed, () => {
    run("bash", ["--norc", "-c", switchBranch], { env: { REF: ref, SHA: sha } });
  });
  bash(noteGitAsLeft);
  return true;
}

/** Moves the branch on from the commit `from`, only if that cannot cost the thread any work. */
export function advance(order: MoveOrder, from: string): Lack[] | boolean {
  const { ref, sha, parts, isSupplied } = order;
  const placed = loadPlaced();
  let hasMoved = false;
  try {
    const overwritten = builtOverTracked(order, from, placed);
    if (!overwritten) return false;
    const lacks = isSupplied ? [] : lacksOf(parts, placed);
    if (lacks.length > 0) return lacks;

    const wasAsLeft = isGitAsLeft();
    const ownCommits = ["rev-list", "--max-count=1", "--reflog", "--not", "--remotes", "--"];
    const isLogEmpty = wasAsLeft && git(ownCommits) === "";
    move(parts, placed, () => {
      if (overwritten.length > 0) git(["checkout", "--quiet", "--", "."]);
      git(["checkout", "--quiet", "--no-overwrite-ignore", "-B", ref, sha, "--"]);
      hasMoved = true;
    });
    git(["update-ref", `refs/remotes/origin/${ref}`, sha]);
    // After a force-push the old commit would be in the reflog alone, and look like work.
    if (isLogEmpty) rmSync(".git/logs", { recursive: true, force: true });
    if (wasAsLeft) bash(noteGitAsLeft);
    return true;
  } catch (error) {
    if (hasMoved) throw error;
    return false;
  }
}

function move(parts: Part[], placed: Placed, checkOutRoot: () => void): void {
  if (parts.length > 0) place(parts, placed, checkOutRoot);
  else if (existsSync(placedNotes)) place([plainRoot], placed, checkOutRoot);
  else checkOutRoot();
}

const plainRoot: Part = { path: ".", gitDir: ".git", url: "", sha: "", lfs: null };

/** The tracked files that only the build changed; undefined if the thread has a hand in any. */
function builtOverTracked(order: MoveOrder, from: string, placed: Placed): string[] | undefined {
  const { ref, parts } = order;
  const isOnBranch = git(["rev-parse", "HEAD", `refs/heads/${ref}`]) === `${from}\n${from}\n`;
  const branch = bytes(git(["branch", "--show-current"])).toString();
  if (!isOnBranch || branch !== `${ref}\n` || !placed.submodules.every(isIntact)) return undefined;

  const { leaving, arriving } = changesFor(parts, placed);
  const isSettled = ({ path, gitDir, sha }: Placed["submodules"][number]): boolean =>
    !existsSync(`${gitDir}/index.lock`) && gitIn(path, ["rev-parse", "HEAD"]) === `${sha}\n`;
  if (existsSync(".git/index.lock") || !placed.submodules.every(isSettled)) return undefined;

  // Submodules move by force, and once one is gone there is no way back if git then refuses.
  const isSafe = (path: string): boolean =>
    leaving.length === 0 && !arriving.some((next) => overlaps(path, raw(next.path)));
  const built = BuiltFiles.load();
  const found = differences();
  const isClean = found.every(
    (entry) =>
      entry.code !== unknownSubmodule &&
      (built.covers(entry) || (entry.code === "!!" && isSafe(entry.path))),
  );
  return isClean ? found.filter(({ code }) => code[0] === " ").map(({ path }) => path) : undefined;
}

const overlaps = (one: string, other: string): boolean =>
  isWithin(one, other) || isWithin(other, one);
