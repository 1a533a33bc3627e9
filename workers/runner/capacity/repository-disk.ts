import { readdirSync } from "node:fs";
import { join } from "node:path";
import { measureFolders } from "../../../sandbox/index.ts";
import { type DataLayout, entryOf, prefixOf } from "../../../storage/data-layout.ts";

/** What a repository takes on disk, in bytes. */
export interface DiskUse {
  /** With a clone that is still arriving. */
  mirror: number;
  /** With their archives. */
  snapshots: number;
  builds: number;
  /** The layers of its threads and spares. */
  workspaces: number;
  salvages: number;
  total: number;
}

export async function measureRepository(layout: DataLayout, resource: string): Promise<DiskUse> {
  const entry = (folder: string): Promise<number> => measureFolders([entryOf(folder, resource)]);
  const kinds = {
    mirror: await measureFolders([
      entryOf(layout.mirrors, resource),
      ...entriesOf(layout.scratch, resource),
    ]),
    snapshots: (await entry(layout.snapshots)) + (await entry(layout.treeArchives)),
    builds: await entry(layout.builds),
    workspaces: await measureFolders(entriesOf(layout.layers, resource)),
    salvages: await entry(layout.archives),
  };
  return { ...kinds, total: Object.values(kinds).reduce((sum, bytes) => sum + bytes) };
}

/** Salvaged work is kept whatever the budget, and evicting a workspace adds to it. */
export function budgetedBytes({ total, salvages }: DiskUse): number {
  return total - salvages;
}

function entriesOf(folder: string, resource: string): string[] {
  return readdirSync(folder)
    .map((name) => join(folder, name))
    .filter((entry) => entry.startsWith(prefixOf(folder, resource)));
}
