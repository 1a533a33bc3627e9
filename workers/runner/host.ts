import { join } from "node:path";
import type { Logger } from "pino";
import type { Recipe, Repository, Snapshot } from "../../machines/repository.ts";
import type { Sandboxes } from "../../sandbox/contract.ts";
import type { Hold } from "../../storage/backup/hold.ts";
import type { Claims } from "../../storage/claims.ts";
import { type DataLayout, entryOf } from "../../storage/data-layout.ts";
import type { Forges } from "../forge/index.ts";
import type { Capacity } from "./capacity/index.ts";
import type { Recipes } from "./recipes.ts";
import type { Repositories } from "./repositories.ts";
import type { Trees } from "./snapshots/trees.ts";
import type { SpareSpec, Spares } from "./spares.ts";

/** The things on this machine that the runner's parts share. */
export interface Host {
  layout: DataLayout;
  sandboxes: Sandboxes;
  forges: Forges;
  repositories: Repositories;
  recipes: Recipes;
  trees: Trees;
  spares: Spares;
  capacity: Capacity;
  claims: Claims;
  hold: Hold;
  log: Logger;
}

export function specOver(
  { layout }: Host,
  { resource, allowHosts, rootFileSystem: named }: Repository,
  over: Pick<Snapshot, "lowers" | "rootFileSystem"> & { recipe?: Recipe },
): SpareSpec {
  const folder = entryOf(layout.snapshots, resource);
  const { rootFileSystem = named } = over.recipe ?? over;
  const lowers = over.lowers.map((name) => join(folder, name));
  return { lowers, repository: resource, allowHosts, rootFileSystem };
}
