import { existsSync } from "node:fs";
import { copyFile, mkdir, mkdtemp, rm, symlink, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { startTool } from "./backup/tools.ts";
import { git } from "./git.ts";
import type { Archived, SalvageArchive } from "./salvage-archive.ts";
import { restoreScript } from "./salvage-script.ts";

/**
 * A piece of salvaged work as a tar that stands alone: one folder with its record, the history
 * that it builds on, the guest's archive byte for byte, and a script that joins them.
 */
export async function* exportSalvage(
  archive: SalvageArchive<Archived>,
  id: string,
  { scratch, signal }: { scratch: string; signal: AbortSignal },
): AsyncGenerator<Uint8Array> {
  const salvage = await archive.use(id);
  const name = `salvage-${id}`;
  const staging = await mkdtemp(join(scratch, "export-"));
  const left = new AbortController();
  try {
    await stage(archive, salvage, join(staging, name), signal);
    const flags = ["--dereference", "--sort=name", "--owner=0", "--group=0", "--numeric-owner"];
    const { child, ended } = startTool(
      ["tar", "--create", "--file=-", "--mode=go-rwx", ...flags, name],
      { cwd: staging, signal: AbortSignal.any([signal, left.signal]) },
    );
    ended.catch(() => {});
    yield* child.stdout;
    await ended;
  } finally {
    left.abort();
    await rm(staging, { recursive: true, force: true, maxRetries: 3 });
  }
}

async function stage(
  archive: SalvageArchive<Archived>,
  salvage: Archived,
  folder: string,
  signal: AbortSignal,
): Promise<void> {
  const history = join(folder, "history");
  await mkdir(history, { recursive: true });
  // A pack and not a bundle, since git cannot read back a bundle of a shallow history.
  const flags = ["--revs", "--quiet", "--delta-base-offset"];
  const input = salvage.bases.map((sha) => `${sha}\n`).join("");
  await git(archive.history, ["pack-objects", ...flags, join(history, "pack")], { input, signal });
  const shallow = join(archive.history, "shallow");
  if (existsSync(shallow)) await copyFile(shallow, join(history, "shallow"));
  await symlink(archive.contentFile(salvage.id), join(folder, "work.tar.gz"));
  await writeFile(join(folder, "salvage.json"), `${JSON.stringify(salvage, null, 2)}\n`);
  await writeFile(join(folder, "restore.sh"), restoreScript(salvage), { mode: 0o700 });
}
