import { createHash } from "node:crypto";
import { readFileSync, writeFileSync } from "node:fs";
import { basename } from "node:path";
import {
  berthFolder,
  bytes,
  childrenOf,
  entryAt,
  filesAt,
  type RawPath,
  raw,
} from "./checkout-files.ts";

export const placedNotes = `${berthFolder}/sources.json`;

/** One git checkout in a workspace: the repository itself, at `.`, or a submodule at any depth. */
export interface Part {
  path: string;
  gitDir: string;
  url: string;
  sha: string;
  /** For a submodule: its name, and the git folder of the part that names it. */
  link?: { name: string; parent: string };
  /** The ids of its LFS files; null if it does not use LFS. */
  lfs: string[] | null;
}

export type Submodule = Omit<Part, "lfs"> & Required<Pick<Part, "link">>;

/** The submodules and LFS objects that Berth put in a checkout, which are nobody's work. */
export interface Placed {
  /** Those that are checked out, parents first. */
  submodules: Submodule[];
  /** By git folder. That of a submodule stays after the submodule is gone, as with git itself. */
  gitDirs: Record<string, { sha: string; asLeft: string }>;
  /** The objects in each git folder that uses LFS. */
  lfs: Record<string, string[]>;
}

/** If the thread destroyed the notes, every submodule and LFS object counts as its work. */
export function loadPlaced(): Placed {
  try {
    return JSON.parse(readFileSync(placedNotes, "utf8"));
  } catch {
    return { submodules: [], gitDirs: {}, lfs: {} };
  }
}

export function savePlaced(placed: Placed): void {
  writeFileSync(placedNotes, JSON.stringify(placed));
}

/** Takes whatever an install or a build did to them as Berth's own doing. */
export function notePlacedAsLeft(): void {
  if (!entryAt(placedNotes)) return;
  const placed = loadPlaced();
  for (const [gitDir, notes] of Object.entries(placed.gitDirs)) notes.asLeft = describe(gitDir);
  for (const gitDir of Object.keys(placed.lfs)) {
    placed.lfs[gitDir] = lfsObjects(gitDir).map((path) => basename(path));
  }
  savePlaced(placed);
}

/** Whether a submodule's folder is still a checkout of the git folder that Berth gave it. */
export function isIntact({ path, gitDir }: Submodule): boolean {
  const link = raw(`${path}/.git`);
  if (!entryAt(link)?.isFile() || !entryAt(raw(`${gitDir}/HEAD`))) return false;
  return readFileSync(bytes(link), "utf8").endsWith(`/${gitDir}\n`);
}

/** Changes with a submodule's refs, reflogs, loose objects, configuration and hooks. */
export function describe(gitDir: string): string {
  const hash = createHash("sha256");
  const children = entryAt(raw(gitDir))?.isDirectory() ? childrenOf(raw(gitDir)) : [];
  const files = children
    .filter((path) => !/\/(index|lfs|modules|shallow|FETCH_HEAD|ORIG_HEAD)$/.test(path))
    .flatMap(filesAt)
    .filter((path) => !path.startsWith(raw(`${gitDir}/objects/pack/`)));
  for (const path of files.sort()) {
    hash.update(`${path}\0`);
    const isObject = path.startsWith(raw(`${gitDir}/objects/`));
    if (!isObject && entryAt(path)?.isFile()) hash.update(readFileSync(bytes(path)));
  }
  return hash.digest("hex");
}

export function lfsObjects(gitDir: string): RawPath[] {
  return filesAt(raw(`${gitDir}/lfs/objects`));
}

export function lfsPath(gitDir: string, oid: string): string {
  return `${gitDir}/lfs/objects/${oid.slice(0, 2)}/${oid.slice(2, 4)}/${oid}`;
}
