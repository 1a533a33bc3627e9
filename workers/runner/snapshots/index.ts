import { existsSync, readdirSync } from "node:fs";
import type { Repository, Snapshot } from "../../../machines/repository.ts";
import { measureFolders } from "../../../sandbox/index.ts";
import type { Job } from "../checkout.ts";
import type { Host } from "../host.ts";
import type { Builders } from "./builders.ts";
import { ColdSnapshots } from "./cold-snapshots.ts";
import type { DependencySets } from "./dependency-sets.ts";
import { groupOf } from "./trees.ts";

export interface StoredItem {
  kind: "mirror" | "tree" | "archive";
  name: string;
  bytes?: number;
  /** A workspace needs it. */
  isInUse: boolean;
}

/** Sets that were installed for threads are kept past their workspaces, for the branch's next one. */
const keptThreadSets = 2;

/** Keeps the snapshots that have been built, and the trees that workspaces sit on. */
export class Snapshots {
  readonly cold: ColdSnapshots;
  readonly #host: Host;
  readonly #sets: DependencySets;
  readonly #builders: Builders;

  constructor(host: Host, sets: DependencySets, builders: Builders) {
    this.cold = new ColdSnapshots(host, sets);
    this.#host = host;
    this.#sets = sets;
    this.#builders = builders;
  }

  async isWhole({ resource }: Repository, { lowers }: Pick<Snapshot, "lowers">): Promise<boolean> {
    return lowers.every((name) => this.#host.trees.facts(resource, name));
  }

  /** Archives those of its trees that have no archive yet. */
  async archive(repository: Repository, { lowers }: Snapshot, { signal }: Job): Promise<void> {
    for (const name of lowers) await this.#host.trees.archive(repository, name, signal);
  }

  /** Throws `no-archive`, `stamp-mismatch`, `restore-stalled` or `disk-pressure`. */
  async restore(repository: Repository, { lowers, sha }: Snapshot, { signal }: Job): Promise<void> {
    for (const name of lowers) {
      // The trees below the topmost may be from earlier commits.
      const stamped = name === lowers[0] ? sha : undefined;
      await this.#host.trees.restore(repository, name, signal, stamped);
    }
  }

  /**
   * Removes what neither `keep` nor a workspace needs. No snapshot may be in the making, so it
   * removes nothing more once its step is cancelled: the next build may have begun.
   */
  async prune(
    { resource }: Pick<Repository, "resource">,
    keep: Snapshot[],
    signal: AbortSignal,
  ): Promise<void> {
    const { trees, claims, sandboxes, hold } = this.#host;
    const workshops = trees.workshop(resource, "");
    for (const entry of existsSync(workshops) ? readdirSync(workshops) : []) {
      const name = entry.replace(/\..*/, "");
      // A claimed set's install may be waiting for its step, after a restart.
      const isInUse =
        this.#builders.isStandingBy(resource, entry) ||
        this.#sets.isInstalling(resource, name) ||
        trees.isBusy(resource, name) ||
        (claims.trees().has(name) && !trees.facts(resource, name));
      signal.throwIfAborted();
      if (!isInUse) await sandboxes.remove(trees.workshop(resource, entry));
    }

    const kept = new Set(keep.flatMap(({ lowers }) => lowers));
    for (const name of this.#recentThreadSets(resource, [...kept])) kept.add(name);
    const archived = await trees.archives.list(groupOf(resource));
    const claimed = claims.trees();
    const unneeded = [...new Set([...trees.names(resource), ...archived.keys()])].filter(
      (name) => !kept.has(name) && !claimed.has(name),
    );
    if (unneeded.length === 0) return;
    await hold.change(async () => {
      for (const name of unneeded)
        await trees.remove(resource, name, () => signal.aborted || claims.trees().has(name));
    });
  }

  async inventory(resource: string): Promise<StoredItem[]> {
    const { trees, claims, repositories } = this.#host;
    const claimed = claims.trees();
    const item = (kind: StoredItem["kind"], name: string, bytes?: number): StoredItem => ({
      kind,
      name,
      bytes,
      isInUse: claimed.has(name),
    });
    const archives = [...(await trees.archives.list(groupOf(resource)))];
    const items = [
      ...trees
        .names(resource)
        .map((name) => item("tree", name, trees.facts(resource, name)?.bytes)),
      ...archives.map(([name, { bytes }]) => item("archive", name, bytes)),
    ];
    const { folder } = repositories.mirror(resource);
    if (!existsSync(folder)) return items;
    const mirror = item("mirror", groupOf(resource), await measureFolders([folder]));
    return [{ ...mirror, isInUse: items.some(({ isInUse }) => isInUse) }, ...items];
  }

  #recentThreadSets(resource: string, kept: string[]): string[] {
    const { trees } = this.#host;
    const lineages = kept.map((name) => trees.facts(resource, name)?.lineage);
    return trees
      .names(resource)
      .flatMap((name) => {
        const facts = kept.includes(name) ? undefined : trees.facts(resource, name);
        return facts?.isForThread && lineages.includes(facts.lineage) ? { name, ...facts } : [];
      })
      .sort((a, b) => b.createdAt - a.createdAt)
      .slice(0, keptThreadSets)
      .map(({ name }) => name);
  }
}
