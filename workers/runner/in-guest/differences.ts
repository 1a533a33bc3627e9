import { copyFileSync, lstatSync, mkdtempSync, rmSync } from "node:fs";
import { bytes, childrenOf, entryAt, gitIn, type RawPath, raw, records } from "./checkout-files.ts";
import { gitNotes } from "./git-as-left.ts";
import { isIntact, loadPlaced } from "./placed.ts";

export interface Difference {
  path: RawPath;
  /** Git's two letters: `??` is untracked, `!!` ignored. */
  code: string;
  isFolder: boolean;
}

/** A submodule that is not as Berth placed it, so that only all of its folder says what it holds. */
export const unknownSubmodule = "?S";

/** The clocks of two sandboxes, and of the disk, differ by far less. */
const clockSlackMs = 1000;

/**
 * All that differs from HEAD, in the repository and its submodules. A folder that git cannot read
 * is a failure, not a warning. `written` are files to read even if they look unchanged.
 */
export function differences(written: RawPath[] = []): Difference[] {
  const leftAt = entryAt(gitNotes)?.mtimeMs ?? 0;
  const named = new Set(written);
  const isSuspect = (path: RawPath): boolean => {
    try {
      return named.has(path) || lstatSync(bytes(path)).ctimeMs >= leftAt - clockSlackMs;
    } catch {
      return true;
    }
  };
  const intact = loadPlaced().submodules.filter(isIntact);
  const known = new Set(intact.map(({ path }) => raw(path)));
  return [{ path: ".", gitDir: ".git" }, ...intact].flatMap(({ path, gitDir }) => {
    const { found, submodules } = statusOf(path, gitDir, isSuspect);
    const unknown = submodules
      .filter((folder) => !known.has(folder) && entryAt(folder)?.isDirectory())
      .filter((folder) => childrenOf(folder).length > 0)
      .map((folder) => ({ path: folder, code: unknownSubmodule, isFolder: true }));
    return [...found, ...unknown];
  });
}

/**
 * Git in a sandbox trusts a file's size and time, and can be told to overlook one. So it gets a
 * copy of its index that knows nothing of the suspects, and reads just those.
 */
function statusOf(
  folder: string,
  gitDir: string,
  isSuspect: (path: RawPath) => boolean,
): { found: Difference[]; submodules: RawPath[] } {
  const prefix = folder === "." ? "" : raw(`${folder}/`);
  const submodules: RawPath[] = [];
  let suspects = "";
  for (const row of records(gitIn(folder, ["ls-files", "-z", "-v", "--stage"]))) {
    const tab = row.indexOf("\t");
    const path = prefix + row.slice(tab + 1);
    const isMerged = row[tab - 1] === "0";
    if (row.startsWith("160000", 2)) submodules.push(path);
    else if (isMerged && (row[0] !== "H" || isSuspect(path))) suspects += `${row.slice(2)}\0`;
  }

  const scratch = mkdtempSync("/tmp/.berth-");
  try {
    const env: Record<string, string> = { GIT_OPTIONAL_LOCKS: "0" };
    if (suspects) {
      env.GIT_INDEX_FILE = `${scratch}/index`;
      copyFileSync(`${gitDir}/index`, env.GIT_INDEX_FILE);
      gitIn(folder, ["update-index", "-z", "--index-info"], { input: suspects, env });
    }
    return { found: status(folder, env, []), submodules };
  } finally {
    rmSync(scratch, { recursive: true });
  }
}

/** What differs at these paths alone, in a checkout without submodules that no thread has used. */
export function differencesAt(paths: string[]): Difference[] {
  const env = { GIT_OPTIONAL_LOCKS: "0", GIT_LITERAL_PATHSPECS: "1" };
  return paths.length > 0 ? status(".", env, paths) : [];
}

function status(folder: string, env: Record<string, string>, paths: string[]): Difference[] {
  const prefix = folder === "." ? "" : raw(`${folder}/`);
  const flags = ["--untracked-files=all", "--ignored=matching", "--ignore-submodules=dirty"];
  const args = ["status", "--porcelain", "-z", "--no-renames", ...flags, "--", ...paths];
  return records(gitIn(folder, args, { env, isStrict: true })).map((row) => ({
    code: row.slice(0, 2),
    path: prefix + row.slice(3).replace(/\/$/, ""),
    isFolder: row.endsWith("/"),
  }));
}
