import { createHash } from "node:crypto";
import { readFileSync, readlinkSync, writeFileSync } from "node:fs";
import { dirname } from "node:path";
import type { ChangedPaths } from "../../../storage/trees/changed-paths.ts";
import { berthFolder, bytes, entryAt, git, type RawPath, raw, records } from "./checkout-files.ts";
import { type Difference, differences, differencesAt } from "./differences.ts";

const notes = `${berthFolder}/built.json`;

/** Folders that hold no work, whenever they were made. */
const madeByTools = /(^|\/)(node_modules|__pycache__|\.pytest_cache)$/;

/** A larger file is judged by its size and time, to keep memory flat. */
const maxHashedBytes = 64 * 1024 * 1024;

interface Notes {
  folders: RawPath[];
  files: [path: RawPath, fingerprint: string][];
  vendored: RawPath[];
}

/**
 * What the snapshot's install and build left in the checkout, which is nobody's work. An ignored
 * folder counts whole. A single file counts only while it is unchanged: a build may write the
 * first `.env`, but the edits are the thread's.
 */
export class BuiltFiles {
  /** Tracked files under a `node_modules`: source, whatever the folder's name says. */
  readonly vendored: RawPath[];
  readonly #folders: Set<RawPath>;
  readonly #files: Map<RawPath, string>;

  private constructor({ folders, files, vendored }: Notes) {
    this.vendored = vendored;
    this.#folders = new Set(folders);
    this.#files = new Map(files);
  }

  /** With `places`, git looks nowhere else. */
  static record(places: ChangedPaths | null): void {
    const vendored = records(git(["ls-files", "-z", ":(glob)**/node_modules/**"]));
    const found = places ? differencesAt(pathsOf(places)) : differences();
    new BuiltFiles({ folders: [], files: [], vendored }).add(found);
  }

  /** If the thread destroyed the notes, everything but dependencies counts as its work. */
  static load(): BuiltFiles {
    try {
      return new BuiltFiles(JSON.parse(readFileSync(notes, "utf8")));
    } catch {
      return new BuiltFiles({ folders: [], files: [], vendored: [] });
    }
  }

  add(found: Difference[]): void {
    for (const { path, code, isFolder } of found) {
      if (!isFolder) this.#files.set(path, fingerprint(path));
      else if (code === "!!") this.#folders.add(path);
    }
    const { vendored } = this;
    const built: Notes = { folders: [...this.#folders], files: [...this.#files], vendored };
    writeFileSync(notes, JSON.stringify(built));
  }

  isFolder(path: RawPath): boolean {
    return this.#folders.has(path) || path === berthFolder || madeByTools.test(path);
  }

  covers({ path, code }: Difference): boolean {
    if (code === "!!" && this.isFolder(path)) return true;
    const isStaged = !" ?!".includes(code.charAt(0));
    return !isStaged && this.#files.has(path) && this.#files.get(path) === fingerprint(path);
  }
}

function pathsOf({ paths, witnesses }: ChangedPaths): string[] {
  return [...paths, ...witnesses.filter((path) => !entryAt(raw(path))).map(dirname)];
}

function fingerprint(path: RawPath): string {
  const entry = entryAt(path);
  if (!entry) return "absent";
  const hash = createHash("sha256").update(`${entry.mode} `);
  if (entry.isSymbolicLink()) hash.update(readlinkSync(bytes(path), "buffer"));
  if (entry.isFile()) {
    const isSmall = entry.size <= maxHashedBytes;
    hash.update(isSmall ? readFileSync(bytes(path)) : `${entry.size} ${entry.mtimeMs}`);
  }
  return hash.digest("hex");
}
