import { readdir, rm, stat, utimes } from "node:fs/promises";
import { join } from "node:path";
import { sideFolders } from "./bare-clone.ts";

// Submodules' mirrors and LFS objects can be fetched again, and each checkout has its own copy.

const dayMs = 24 * 60 * 60_000;

const keptMs = 30 * dayMs;

export const lookEveryMs = dayMs;

/** Keeps a submodule's mirror or an LFS object for another month. */
export async function noteUse(path: string): Promise<void> {
  const now = new Date();
  await utimes(path, now, now).catch(() => {});
}

export async function removeUnused(mirror: string): Promise<void> {
  const removeIfUnused = async (path: string): Promise<void> => {
    if ((await stat(path)).mtimeMs > Date.now() - keptMs) return;
    await rm(path, { recursive: true, force: true });
  };
  const submodules = join(mirror, sideFolders.submodules);
  for (const name of await readdir(submodules).catch(() => [])) {
    await removeIfUnused(join(submodules, name));
    await removeUnused(join(submodules, name));
  }
  const options = { recursive: true, withFileTypes: true } as const;
  for (const entry of await readdir(join(mirror, sideFolders.lfs), options).catch(() => [])) {
    if (entry.isFile()) await removeIfUnused(join(entry.parentPath, entry.name));
  }
}
