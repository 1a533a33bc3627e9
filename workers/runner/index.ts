import { mkdir, rm } from "node:fs/promises";
import { basename } from "node:path";
import type { Logger } from "pino";
import type { Repository, Snapshot } from "../../machines/repository.ts";
import {
  type Limits,
  openSandboxes,
  type Sandboxes,
  type SandboxesOptions,
} from "../../sandbox/index.ts";
import type { Hold } from "../../storage/backup/hold.ts";
import { Claims } from "../../storage/claims.ts";
import { dataLayout } from "../../storage/data-layout.ts";
import { FolderStore } from "../../storage/trees/archive-store.ts";
import { TreeArchives } from "../../storage/trees/tree-archives.ts";
import { type ForgeOptions, type Forges, openForges } from "../forge/index.ts";
import { Capacity, type CapacityOptions } from "./capacity/index.ts";
import { Checkpoints } from "./checkpoints.ts";
import { Dependencies } from "./dependencies.ts";
import { type Host, specOver } from "./host.ts";
import { WorkspaceProcesses } from "./processes.ts";
import { Provisioner } from "./provisioner.ts";
import { Recipes } from "./recipes.ts";
import { Repositories } from "./repositories.ts";
import { Builders } from "./snapshots/builders.ts";
import { DependencySets } from "./snapshots/dependency-sets.ts";
import { Snapshots } from "./snapshots/index.ts";
import { Trees } from "./snapshots/trees.ts";
import { Spares } from "./spares.ts";
import { WorkspaceGate } from "./workspace-gate.ts";
import { Workspaces } from "./workspaces.ts";

export interface RunnerOptions
  extends CapacityOptions,
    Omit<Partial<Limits>, keyof CapacityOptions>,
    Pick<SandboxesOptions, "serveDoor">,
    ForgeOptions {
  data: string;
  runsc?: string;
  spares: number;
  restoreStallMs: number;
  log: Logger;
}

/** Owns the mirrors, snapshots and sandboxes of one host. It never touches SQL. */
export interface Runner {
  forges: Forges;
  repositories: Repositories;
  recipes: Pick<Recipes, "of">;
  provisioner: Provisioner;
  snapshots: Snapshots;
  dependencies: Dependencies;
  workspaces: Workspaces;
  checkpoints: Checkpoints;
  gate: WorkspaceGate;
  processes: WorkspaceProcesses;
  capacity: Capacity;
  sandboxes: Pick<Sandboxes, "list" | "audit" | "isQuiet">;
  /** What names a workspace's sandbox, if it has a layer. */
  layerOf(workspaceId: string): string | undefined;
  /** Returns at once. Spares that are dead, or on another snapshot, are replaced. */
  keepSpares(repository: Repository, snapshot: Snapshot, residents?: number): void;
  dropSpares(resource: string): Promise<void>;
  /** Gives up every sandbox on the host that was booted ahead of need. */
  shedSpares(): Promise<void>;
  /** Removes the layers that are neither claimed nor spare, and answers their names. */
  sweepLayers(): Promise<string[]>;
  readySpares(resource: string): number;
  /** Removes the spares. Workspaces' sandboxes run on, for the next generation. */
  close(): Promise<void>;
}

/** Only for the holder of the data folder's lock, since it clears away what a crash left. */
export async function openRunner(options: RunnerOptions, hold: Hold): Promise<Runner> {
  const { data, runsc, log, serveDoor } = options;
  const layout = dataLayout(data);
  await rm(layout.scratch, { recursive: true, force: true, maxRetries: 3 });
  for (const folder of Object.values(layout)) await mkdir(folder, { recursive: true, mode: 0o700 });

  const forges = await openForges(options);
  const sandboxes = await openSandboxes({
    folder: layout.sandboxes,
    limits: options,
    runsc,
    log,
    serveDoor,
  });
  const repositories = new Repositories(layout, forges);
  const capacity = new Capacity(layout, options);
  const spares = new Spares(sandboxes, layout.layers, log, (count) =>
    capacity.hasMemoryForSpare(count),
  );
  const recipes = new Recipes(repositories, sandboxes);
  const archives = new TreeArchives(new FolderStore(layout.treeArchives), options.restoreStallMs);
  const trees = new Trees({ layout, sandboxes, capacity }, archives);
  const claims = new Claims(layout);
  const host: Host = {
    layout,
    forges,
    sandboxes,
    repositories,
    recipes,
    trees,
    spares,
    capacity,
    claims,
    hold,
    log,
  };
  const gate = new WorkspaceGate(host);
  const sets = new DependencySets(host);
  const builders = new Builders(host);

  async function sweepLayers(): Promise<string[]> {
    const litter = claims
      .unclaimedLayers()
      .filter((layer) => !spares.holds(layer) && !hold.keeps(layer));
    await Promise.all(litter.map((layer) => sandboxes.remove(layer)));
    return litter.map((layer) => basename(layer));
  }
  const swept = sweepLayers().catch((err) => log.warn({ err }, "An old spare was not removed"));

  return {
    forges,
    repositories,
    recipes,
    provisioner: new Provisioner(host, sets, builders),
    snapshots: new Snapshots(host, sets, builders),
    dependencies: new Dependencies(host, gate, sets),
    workspaces: new Workspaces(host, gate),
    checkpoints: new Checkpoints(host, gate),
    gate,
    processes: new WorkspaceProcesses(host),
    capacity,
    sandboxes,
    layerOf: (workspaceId) => claims.layerOf(workspaceId),
    keepSpares(repository, snapshot, residents = repository.residents) {
      const spec = specOver(host, repository, snapshot);
      spares.keep(repository.resource, spec, options.spares * residents);
      if (options.spares * residents > 0) builders.keep(repository, snapshot);
    },
    async dropSpares(resource) {
      await Promise.all([spares.drop(resource), builders.drop(resource)]);
    },
    async shedSpares() {
      await Promise.all([spares.shed(), builders.dropAll()]);
    },
    sweepLayers,
    readySpares: (resource) => spares.ready(resource),
    async close() {
      await Promise.all([swept, spares.close(), builders.dropAll(), sets.close()]);
      await sandboxes.close();
    },
  };
}
