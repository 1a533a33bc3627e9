import { existsSync } from "node:fs";
import { chmod, mkdir, mkdtemp, readdir, rename, rm, writeFile } from "node:fs/promises";
import { basename, join } from "node:path";
import { BerthError, toFailure } from "../../actors/error.ts";
import { checkVersions } from "../actors/schema.ts";
import { dataLayout } from "../data-layout.ts";
import { databaseName, lockDataFolder, unfinishedRestoreName } from "../data-lock.ts";
import { openDatabase } from "../database.ts";
import { flush } from "../flush.ts";
import { type CheckedBackup, checkBackup } from "./file.ts";
import { unpack } from "./tar.ts";
import { ownMode, runTool } from "./tools.ts";

export interface RestoreOptions {
  file: string;
  data: string;
  /** The version of each machine that this release knows. */
  versions: Map<string, number>;
  /** Ends what uses the folder. It is called only once the backup is known to be good. */
  vacate(): Promise<void>;
  signal?: AbortSignal;
}

export interface Restored {
  createdAt: string;
  /** Where the data that was there has gone. */
  setAside?: string;
}

/** All else in the folder, such as the lock and the admin's token, stays where it is. */
const replaced = [
  ...[databaseName, `${databaseName}-wal`, `${databaseName}-shm`],
  ...Object.values(dataLayout("/")).map((folder) => basename(folder)),
];

/** Works inside the data folder, which may be a mount point, or have a parent that is not ours. */
export async function restoreBackup(options: RestoreOptions): Promise<Restored> {
  const { file, data, versions, vacate, signal } = options;
  const backup = await checkBackup(file, signal);
  const { mode } = backup;
  if (mode && mode !== ownMode) {
    const user = mode === "root" ? "root" : "an ordinary user";
    const message = `${file} is from a server that ran as ${user}, whose workspaces work only that way. Restore it, and serve it, as ${user}.`;
    throw new BerthError("wrong-user", message);
  }

  let unpacked: string | undefined;
  try {
    await mkdir(data, { recursive: true, mode: 0o700 });
    // A folder that holds other things is not Berth's to close.
    if ((await readdir(data)).length === 0) await chmod(data, 0o700);
    unpacked = await mkdtemp(join(data, "unpacking-"));
    await unpackBackup(backup, unpacked, signal);
    const database = await openDatabase(unpacked);
    await checkVersions(database, versions).finally(database.close);
    await runTool(["sync", "--file-system", "."], { cwd: unpacked, signal });
    await vacate();
    return { createdAt: backup.createdAt, setAside: await exchange(data, unpacked) };
  } catch (cause) {
    signal?.throwIfAborted();
    const { code, message } = toFailure(cause);
    if (code === "newer-data") {
      const [finding] = message.replace("this data folder", () => file).split(" Run the newer");
      throw new BerthError(code, `${finding} Restore it with the newer release.`);
    }
    if (code !== "internal" && code !== "tool-failed") throw cause;
    const advice = `Check that you may write to ${data}, and that it has room.`;
    throw new BerthError("restore-failed", `The restore failed (${message}). ${advice}`, { cause });
  } finally {
    if (unpacked) await runTool(["rm", "-rf", "--", unpacked], { cwd: "/", mode });
  }
}

async function unpackBackup(
  backup: CheckedBackup,
  cwd: string,
  signal?: AbortSignal,
): Promise<void> {
  await unpack(backup.body(), { cwd, mode: backup.mode, signal });
  // Tar has made the folders above its pieces open to all.
  for (const entry of await readdir(cwd, { withFileTypes: true })) {
    await chmod(join(cwd, entry.name), entry.isDirectory() ? 0o700 : 0o600);
  }
}

/** No server opens the folder while the marker is there, so none sees half of an exchange. */
async function exchange(data: string, unpacked: string): Promise<string | undefined> {
  const lock = await lockDataFolder(data);
  try {
    const marker = join(data, unfinishedRestoreName);
    await writeFile(marker, "");
    await flush(data);
    let aside: string | undefined;
    if (replaced.some((name) => existsSync(join(data, name)))) {
      aside = join(data, `before-restore-${new Date().toISOString().replaceAll(":", "")}`);
      await mkdir(aside, { mode: 0o700 });
      await moveData(data, aside);
    }
    await moveData(unpacked, data);
    await rm(marker);
    await flush(data);
    return aside;
  } finally {
    lock.release();
  }
}

async function moveData(from: string, to: string): Promise<void> {
  for (const name of replaced) {
    if (existsSync(join(from, name))) await rename(join(from, name), join(to, name));
  }
  await flush(to);
}
