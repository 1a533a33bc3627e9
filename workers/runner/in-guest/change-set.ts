import { readFileSync, rmSync, writeFileSync } from "node:fs";
import { BuiltFiles } from "./built-files.ts";
import { berthFolder, entryAt, isWithin, type RawPath, records } from "./checkout-files.ts";
import { differences } from "./differences.ts";
import { bash, isGitAsLeft, noteGitAsLeft } from "./git-as-left.ts";

// A workspace's part in its move to another dependency set: before the move, and after it.

interface OwnWork {
  paths: RawPath[];
  wasGitAsLeft: boolean;
}

/** Notes what is the thread's, and narrows a list of installed paths to those that are not. */
export function leaveSet(list: string, notes: string): void {
  const built = BuiltFiles.load();
  const found = differences();
  const paths = found.filter((entry) => !built.covers(entry)).map(({ path }) => path);
  const own: OwnWork = { paths, wasGitAsLeft: isGitAsLeft() };
  writeFileSync(notes, JSON.stringify(own));

  const untracked = found.filter((entry) => /^[?!]/.test(entry.code) && built.covers(entry));
  const installed = new Set(untracked.map(({ path }) => path));
  const stale = records(readFileSync(list, "latin1")).filter(
    (path) => installed.has(path) || isWithin(path, berthFolder) || !entryAt(path),
  );
  writeFileSync(list, stale.map((path) => `${path}\0`).join(""), "latin1");
}

/** Takes all that has appeared since as the install's. */
export function recordInstalled(notes: string): void {
  const { paths, wasGitAsLeft }: OwnWork = JSON.parse(readFileSync(notes, "utf8"));
  rmSync(notes);
  const own = new Set(paths);
  // A folder that is ignored only now may hold what was the thread's before.
  const holdsWork = (folder: RawPath): boolean => paths.some((path) => isWithin(path, folder));
  const added = differences().filter(
    ({ path, isFolder }) => !own.has(path) && !(isFolder && holdsWork(path)),
  );
  BuiltFiles.load().add(added);
  if (wasGitAsLeft && paths.length === 0) bash(noteGitAsLeft);
}
