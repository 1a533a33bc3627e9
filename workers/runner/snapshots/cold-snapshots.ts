import { present } from "../../../machines/narrowing.ts";
import type { Repository, Snapshot, Tip } from "../../../machines/repository.ts";
import { measureFolders } from "../../../sandbox/index.ts";
import { layerPaths } from "../../../sandbox/layer.ts";
import { Checkout } from "../checkout.ts";
import { type Host, specOver } from "../host.ts";
import { digest } from "../recipes.ts";
import type { DependencySets } from "./dependency-sets.ts";
import { isNear, recordBuilt } from "./shortcuts.ts";
import { checkoutBytesPerMirrorByte } from "./trees.ts";

const prefix = "base-cold-";

/**
 * Bare checkouts, for threads whose resident serves nothing. No command of the repository's runs
 * in one, so whatever took the resident down does not keep it from being made.
 */
export class ColdSnapshots {
  readonly #host: Host;
  readonly #sets: DependencySets;
  readonly #obtaining = new Map<string, Promise<Snapshot>>();

  constructor(host: Host, sets: DependencySets) {
    this.#host = host;
    this.#sets = sets;
  }

  /** Callers who wait share one fetch, or each would wait its turn for a forge that hangs. */
  async obtain(repository: Repository, reason: string): Promise<Snapshot> {
    const { resource } = repository;
    const obtaining =
      this.#obtaining.get(resource) ??
      this.#findOrMake(repository).finally(() => this.#obtaining.delete(resource));
    this.#obtaining.set(resource, obtaining);
    return { ...(await obtaining), cold: reason };
  }

  /** Threads share one while it is near the default branch. Each goes on to its own commit. */
  async #findOrMake(repository: Repository): Promise<Snapshot> {
    const { trees, recipes, sandboxes } = this.#host;
    const { resource } = repository;
    const tip = await this.#defaultTip(repository);
    const lineage = await recipes.lineage(repository);
    const { rootFileSystem } = await sandboxes.toolchain(repository.rootFileSystem);
    const recipe = { lockfileHash: "cold", commands: {}, tool: null, rootFileSystem };
    const id = (await this.#find(resource, lineage, tip)) ?? prefix + digest(lineage, tip);
    const snapshot = { ...tip, ...recipe, id, lowers: [id] };
    if (!trees.facts(resource, id)) await this.#make(repository, snapshot, lineage);
    const { sha, createdAt } = present(trees.facts(resource, id));
    return { ...snapshot, sha, createdAt: new Date(createdAt).toISOString() };
  }

  /** The forge may be why the resident is down. The mirror's last word will do then. */
  #defaultTip(repository: Repository): Promise<Tip> {
    const { repositories } = this.#host;
    return repositories
      .sync(repository)
      .catch((error) => repositories.defaultTip(repository).catch(() => Promise.reject(error)));
  }

  async #find(resource: string, lineage: string, tip: Tip): Promise<string | undefined> {
    const { trees, repositories } = this.#host;
    for (const name of trees.names(resource).filter((each) => each.startsWith(prefix))) {
      const facts = trees.facts(resource, name);
      if (facts?.lineage !== lineage) continue;
      if (await isNear(facts, tip, repositories.mirror(resource))) return name;
    }
    return undefined;
  }

  async #make(
    repository: Repository,
    snapshot: Omit<Snapshot, "createdAt">,
    lineage: string,
  ): Promise<void> {
    const { trees, repositories, sandboxes, capacity } = this.#host;
    const { resource } = repository;
    const { id, ref, sha } = snapshot;
    const mirror = repositories.mirror(resource);
    const files = await mirror.files(sha);
    const layer = trees.workshop(resource, id);
    const clone = async (): Promise<string> => {
      await sandboxes.remove(layer);
      const spec = specOver(this.#host, repository, { ...snapshot, lowers: [] });
      const job = { key: id, signal: new AbortController().signal };
      const sandbox = await sandboxes.wake({ ...spec, layer });
      const checkout = new Checkout(sandbox, mirror, repository, job);
      await checkout.clone({ ref, sha });
      // Salvage must be told of a tracked `node_modules`.
      const isVendored = files.some(({ path }) => path.includes("node_modules/"));
      if (isVendored) await recordBuilt(checkout, null);
      await sandboxes.stop(layer);
      return layerPaths(layer).upper;
    };
    const bytes = checkoutBytesPerMirrorByte * (await measureFolders([mirror.folder]));
    const facts = { sha, ref, lineage, files: files.length };
    await capacity
      .spend(repository, bytes, () => trees.add(resource, id, facts, clone))
      .finally(() => sandboxes.remove(layer));
    this.#sets.archiveSoon({ repository }, [id]);
  }
}
