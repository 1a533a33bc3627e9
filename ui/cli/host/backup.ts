import { existsSync } from "node:fs";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { BerthError } from "../../../actors/error.ts";
import type { Settings } from "../../../http/contract/settings.ts";
import { type Backup, Backups } from "../../../storage/backup/backups.ts";
import { restoreBackup } from "../../../storage/backup/restore.ts";
import { databaseName } from "../../../storage/data-lock.ts";
import { openDatabase } from "../../../storage/database.ts";
import { loadCatalog } from "../../../workers/runtime/load-catalog.ts";
import { abortingOnInterrupt } from "../commands/interrupt.ts";
import type { CommonFlags } from "../commands/subcommand.ts";
import { report } from "../terminal/output.ts";
import { stopAll } from "./stop.ts";

/** Backs up a folder that no server holds, under its lock. */
export async function backUpStopped(data: string, file: string): Promise<Backup> {
  if (!existsSync(join(data, databaseName))) {
    const message = `${data} holds no data of Berth's. Name the data folder with --data.`;
    throw new BerthError("no-data", message);
  }
  return abortingOnInterrupt(async (signal) => {
    const database = await openDatabase(data);
    return new Backups(data, database).write(file, signal).finally(database.close);
  });
}

export async function restore(file: string, settings: Settings, flags: CommonFlags): Promise<void> {
  const { data, machines } = settings;
  const catalog = await loadCatalog([
    new URL("../../../machines/index.js", import.meta.url).href,
    ...(machines ? [pathToFileURL(machines).href] : []),
  ]);
  const versions = new Map([...catalog.machines].map(([name, { version }]) => [name, version]));
  let stopped = false;
  const vacate = async (): Promise<void> => {
    stopped = await stopAll(settings);
  };
  const restored = await abortingOnInterrupt((signal) =>
    restoreBackup({ file, data, versions, vacate, signal }),
  );
  const lines = [
    stopped && "Stopped the server and its sandboxes.",
    `Restored the backup of ${restored.createdAt} into ${data}.`,
    restored.setAside && `The data that was there is now in ${restored.setAside}.`,
    `Start the server${stopped ? " again" : ""} with \`berth serve\`${flags.data ? " and the same --data" : ""}.`,
  ];
  report(flags, { data, stopped, ...restored }, lines.filter(Boolean).join("\n"));
}
