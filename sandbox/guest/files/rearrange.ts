import { chmodSync, mkdirSync, renameSync, rmdirSync, unlinkSync } from "node:fs";
import { dirname } from "node:path";
import { BerthError } from "../../../actors/error.ts";
import { onDisk, type RawPath, show } from "../../transfer/names.ts";
import { codeOf, refused } from "../../transfer/refusal.ts";
import { breathe, childrenOf, removeTree, statsAt } from "../../transfer/walk.ts";
import type { Query } from "./calls.ts";
import { stat } from "./entries.ts";
import { existing, expectFolder, locate, type Place } from "./locate.ts";

export function makeFolder(query: Query<"make-folder">): object {
  const place = locate(query);
  expectFolder(place);
  mkdirSync(onDisk(place.target), { recursive: true });
  return stat({ ...query, follow: true });
}

export async function remove(query: Query<"remove">): Promise<object> {
  const { given, target, stats } = belowRoot(query);
  if (!stats) return { removed: false };
  if (!stats.isDirectory()) unlinkSync(onDisk(target));
  else if (query.recursive) await removeTree(target);
  else if (await isEmpty(target)) rmdirSync(onDisk(target));
  else {
    const advice = "Remove it with `recursive`.";
    throw new BerthError("folder-not-empty", `${show(given)} is not empty. ${advice}`);
  }
  return { removed: true };
}

export async function move({ path, to, root, overwrite }: Query<"move">): Promise<object> {
  const [source, destination] = [belowRoot({ path, root }), belowRoot({ path: to, root })];
  const isFolder = existing(source).isDirectory();
  if (destination.target.startsWith(`${source.target}/`)) {
    throw refused(destination.given, "it is inside what is being moved");
  }
  if (destination.target !== source.target) {
    if (destination.stats) await expectReplaceable(destination, isFolder, overwrite);
    mkdirSync(onDisk(dirname(destination.target)), { recursive: true });
    await rename(source.target, destination.target);
  }
  return stat({ path: to, root, follow: false });
}

async function expectReplaceable(
  place: Place,
  isFolder: boolean,
  overwrite: boolean,
): Promise<void> {
  const fits = existing(place).isDirectory()
    ? isFolder && (await isEmpty(place.target))
    : !isFolder;
  if (fits && overwrite) return;
  const advice = fits
    ? "Replace it with `overwrite`."
    : "Remove it first, or give the whole new path.";
  throw new BerthError("file-exists", `${show(place.given)} exists. ${advice}`);
}

/** Without root, overlayfs cannot rename a snapshot's folder. Its files then move one by one. */
async function rename(from: RawPath, to: RawPath): Promise<void> {
  try {
    renameSync(onDisk(from), onDisk(to));
  } catch (error) {
    const stats = statsAt(from);
    if (codeOf(error) !== "EXDEV" || !stats?.isDirectory()) throw error;
    mkdirSync(onDisk(to), { recursive: true });
    chmodSync(onDisk(from), stats.mode | 0o700);
    for await (const { name } of childrenOf(from)) {
      await rename(`${from}/${name}`, `${to}/${name}`);
      await breathe();
    }
    chmodSync(onDisk(to), stats.mode);
    rmdirSync(onDisk(from));
  }
}

/** A symlink itself, and never what it leads to. */
function belowRoot(named: { path: string; root?: string }): Place {
  const place = locate(named, { follow: false });
  if (place.target === place.root) throw refused(place.given, "it is the workspace itself");
  return place;
}

async function isEmpty(folder: RawPath): Promise<boolean> {
  return (await childrenOf(folder).next()).done === true;
}
