import { lstatSync, type Stats } from "node:fs";
import { dirname, isAbsolute, join } from "node:path";
import { BerthError } from "../../../actors/error.ts";
import { onDisk, type RawPath, show, toRaw } from "../../transfer/names.ts";
import { targetOf } from "../../transfer/pack.ts";
import { refusal, refused } from "../../transfer/refusal.ts";
import { guestPaths } from "../layout.ts";

/** Linux gives up on a path after this many. */
const maxSymlinks = 40;

interface Named {
  path: string;
  root?: string;
}

export interface Place {
  /** As the caller wrote it. */
  given: RawPath;
  /** Absolute, and without symlinks. */
  target: RawPath;
  root: RawPath;
  stats: Stats | undefined;
}

/** Resolves a path as the kernel would, though its end may not exist yet. */
export function locate(
  { path, root = guestPaths.workspace }: Named,
  { follow = true } = {},
): Place {
  const given = toRaw(path);
  const isInside = (place: string): boolean => `${place}/`.startsWith(join(root, "/"));
  const namesOf = (text: RawPath): RawPath[] => text.split("/").filter(Boolean).reverse();
  const names = namesOf(isAbsolute(given) ? given : `${root}/${given}`);
  let target = "/";
  let stats: Stats | undefined;
  let symlinks = 0;
  try {
    for (let name = names.pop(); name !== undefined; name = names.pop()) {
      target = join(target, name);
      stats = lstatSync(onDisk(target), { throwIfNoEntry: false });
      if (!stats?.isSymbolicLink() || (!follow && names.length === 0)) continue;
      if (++symlinks > maxSymlinks) throw refused(given, "ELOOP");
      const link = targetOf(target);
      names.push(...namesOf(link));
      target = isAbsolute(link) ? "/" : dirname(target);
    }
  } catch (error) {
    if (isInside(join(target, names.reverse().join("/")))) throw refusal(given, error);
    target = "/";
  }
  if (isInside(target)) return { given, target, root, stats };
  throw new BerthError(
    "path-escape",
    `${show(given)} leads out of ${root}. Name a file inside it.`,
  );
}

export function existing({ given, stats }: Place): Stats {
  if (stats) return stats;
  throw new BerthError("file-not-found", `There is no file ${show(given)}. Check the path.`);
}

/** A place that holds nothing passes. */
export function expectFile({ given, stats }: Place): void {
  if (stats ? stats.isFile() : !given.endsWith("/")) return;
  const problem = `${show(given)} is a folder or a special file.`;
  throw new BerthError("not-a-file", `${problem} Name a regular file.`);
}

export function expectFolder({ given, stats }: Place): void {
  if (!stats || stats.isDirectory()) return;
  throw new BerthError("not-a-folder", `${show(given)} is not a folder. Name a folder.`);
}
