import { mkdir } from "node:fs/promises";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { type Client, createClient, LibsqlError } from "@libsql/client/sqlite3";
import { BerthError, toFailure } from "../actors/error.ts";

export const databaseName = "berth.db";

/** A file that is in the data folder only while a restore exchanges its content. */
export const unfinishedRestoreName = "restore-unfinished";

/** Keeps a lock's connection from the garbage collector, which would release it. */
const holders = new Set<Client>();

/**
 * Makes the data folder and takes its lock, or fails with `data-in-use`. The lock is an open SQLite
 * transaction, and so a POSIX record lock: the kernel drops it however the process ends, and no
 * child inherits it. Nothing else in this process may open the file, as closing it drops the lock.
 */
export async function lockDataFolder(data: string): Promise<{ release(): void }> {
  let client: Client | undefined;
  try {
    await mkdir(data, { recursive: true, mode: 0o700 });
    const holder = createClient({ url: pathToFileURL(join(data, "lock")).href, concurrency: 1 });
    client = holder;
    await holder.executeMultiple("PRAGMA journal_mode = MEMORY");
    const transaction = await holder.transaction("write");
    holders.add(holder);
    return {
      release() {
        transaction.close();
        holder.close();
        holders.delete(holder);
      },
    };
  } catch (cause) {
    client?.close();
    if (cause instanceof LibsqlError && cause.code === "SQLITE_BUSY") {
      throw new BerthError(
        "data-in-use",
        `Another server is using the data folder ${data}. Stop it, or choose another folder.`,
      );
    }
    throw new BerthError(
      "data-unusable",
      `The data folder ${data} cannot be used (${toFailure(cause).message}). Choose one that you can write to.`,
      { cause },
    );
  }
}
