import { stat } from "node:fs/promises";
import { join } from "node:path";
import { BerthError } from "../../actors/error.ts";
import { databaseName } from "../data-lock.ts";
import type { Database } from "../database.ts";
import { runTool } from "./tools.ts";

/**
 * Copies the database while commits go on. One checkpoint puts every commit so far in the main
 * file, which then stands still: later commits stay in the WAL. `atThatMoment` runs right after it.
 */
export async function copyDatabase<Result>(
  database: Database,
  data: string,
  folder: string,
  atThatMoment: () => Result,
): Promise<Result> {
  const pragma = async (text: string): Promise<number | undefined> =>
    (await database.query<[number]>({ sql: `PRAGMA ${text}` }))[0]?.[0];
  const file = join(data, databaseName);
  const usualPages = await pragma("wal_autocheckpoint");
  await pragma("wal_autocheckpoint = 0");
  try {
    const isBusy = await pragma("wal_checkpoint(TRUNCATE)");
    const result = atThatMoment();
    const before = await stat(file);
    // In another process, since closing the file in this one would drop SQLite's lock on it.
    await runTool(["cp", "--reflink=auto", "--", file, folder], { cwd: data });
    if (isBusy || (await stat(file)).mtimeMs !== before.mtimeMs) {
      throw new BerthError("backup-failed", "The database changed while it was copied. Try again.");
    }
    return result;
  } finally {
    await pragma(`wal_autocheckpoint = ${usualPages}`);
  }
}
