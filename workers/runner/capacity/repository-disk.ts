import { measureFolders } from "../../../sandbox/index.ts";
import { type DataLayout, entryOf } from "../../../storage/data-layout.ts";
import { layersOf } from "../spares.ts";

/** What a repository takes on disk, in bytes. */
export interface DiskUse {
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
    mirror: await entry(layout.mirrors),
    snapshots: (await entry(layout.snapshots)) + (await entry(layout.treeArchives)),
    builds: await entry(layout.builds),
    workspaces: await measureFolders(layersOf(layout.layers, resource)),
    salvages: await entry(layout.archives),
  };
  return { ...kinds, total: Object.values(kinds).reduce((sum, bytes) => sum + bytes) };
}
