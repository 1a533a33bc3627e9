import { join } from "node:path";

/** Where each kind of thing lives in the data folder. */
export interface DataLayout {
  /** A bare clone of each repository. */
  mirrors: string;
  /** For each repository, the sealed trees that its snapshots and workspaces are made of. */
  snapshots: string;
  /** An archive of each of those trees. */
  treeArchives: string;
  /** For each repository, the trees that are still being made. */
  builds: string;
  /** The private layers of workspaces and spares. */
  layers: string;
  /** For each workspace, a link to the layer that it claimed. */
  workspaces: string;
  /** Salvaged work. Nothing here is removed with its repository. */
  archives: string;
  /** The sandbox driver's own state. */
  sandboxes: string;
  /** What is not finished yet. Emptied at every start. */
  scratch: string;
}

export function dataLayout(data: string): DataLayout {
  return {
    mirrors: join(data, "mirrors"),
    snapshots: join(data, "snapshots"),
    treeArchives: join(data, "snapshot-archives"),
    builds: join(data, "builds"),
    layers: join(data, "layers"),
    workspaces: join(data, "workspaces"),
    archives: join(data, "archives"),
    sandboxes: join(data, "sandboxes"),
    scratch: join(data, "scratch"),
  };
}

/** A repository's entry in one of those folders. No owner or name holds a `+`. */
export function entryOf(folder: string, resource: string): string {
  return join(folder, resource.replace(/^repo:/, "").replace("/", "+"));
}

/** Where a repository has many entries in a folder, each starts with this. */
export function prefixOf(folder: string, resource: string): string {
  return `${entryOf(folder, resource)}@`;
}
