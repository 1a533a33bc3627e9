import { BerthError } from "../../actors/error.ts";
import type { Plan, Repository, Snapshot } from "../../machines/repository.ts";
import type { Base, Build } from "../../machines/snapshot-build.ts";
import type { Sandbox } from "../../sandbox/contract.ts";
import { measureFolders } from "../../sandbox/index.ts";
import { layerPaths } from "../../sandbox/layer.ts";
import { Checkout, type Job } from "./checkout.ts";
import { type Host, specOver } from "./host.ts";
import { Progress } from "./progress.ts";
import { digest, setOf } from "./recipes.ts";
import type { Builders } from "./snapshots/builders.ts";
import { completeInstall } from "./snapshots/complete-install.ts";
import type { DependencySets } from "./snapshots/dependency-sets.ts";
import type { SetOrder } from "./snapshots/install-set.ts";
import { isNear, moveFromBase, recordBuilt, whereBuilt } from "./snapshots/shortcuts.ts";
import { checkoutBytesPerMirrorByte, groupOf, ofKind } from "./snapshots/trees.ts";

/** Makes and removes snapshots. Each method is one step of a resident, and safe to repeat. */
export class Provisioner {
  readonly #host: Host;
  readonly #sets: DependencySets;
  readonly #builders: Builders;
  readonly #progress = new Map<string, Progress>();

  constructor(host: Host, sets: DependencySets, builders: Builders) {
    this.#host = host;
    this.#sets = sets;
    this.#builders = builders;
  }

  progress(resource: string): Progress {
    const progress = this.#progress.get(resource) ?? new Progress();
    this.#progress.set(resource, progress);
    return progress;
  }

  async plan(repository: Repository, job: Job): Promise<Plan> {
    const { repositories, recipes } = this.#host;
    const progress = this.progress(repository.resource);
    progress.begin();
    progress.report({ type: "step", step: "clone" });
    const { signal, onOutput: onProgress } = this.#watched(repository, job);
    const tip = await repositories.sync(repository, { signal, onProgress });
    return { ...tip, ...(await recipes.of(repository, tip.sha)) };
  }

  async prepareBase(build: Build, job: Job): Promise<Base> {
    const { trees, recipes, repositories, sandboxes, capacity } = this.#host;
    const { repository, plan, current } = build;
    const { resource } = repository;
    const mirror = repositories.mirror(resource);
    const lineage = await recipes.lineage(repository);
    const old = ofKind("base", current?.lowers ?? []);
    const oldFacts = trees.facts(resource, old);
    if (old && oldFacts?.lineage === lineage && (await isNear(oldFacts, plan, mirror))) {
      return { name: old, isAll: false };
    }

    const name = `base-${digest(lineage, plan.sha, plan.ref, job.key)}`;
    const files = await mirror.files(plan.sha);
    const facts = { sha: plan.sha, ref: plan.ref, lineage, files: files.length };
    const bytes =
      oldFacts?.bytes ?? checkoutBytesPerMirrorByte * (await measureFolders([mirror.folder]));
    const layer = this.#builders.layer(resource);
    await capacity.spend(repository, bytes, () =>
      trees.add(resource, name, facts, async () => {
        await (await this.#start({ ...build, lowers: [] }, job)).clone(plan);
        await sandboxes.stop(layer);
        return layerPaths(layer).upper;
      }),
    );
    await sandboxes.remove(layer);
    const { commands, tool, ignored = [] } = plan;
    const hasWork = Boolean(commands.install || commands.build || tool) || ignored.length > 0;
    // Salvage must be told of a tracked `node_modules`, as a build's notes do.
    return { name, isAll: !hasWork && !files.some(({ path }) => path.includes("node_modules/")) };
  }

  async prepareDependencies(build: Build, job: Job): Promise<string[]> {
    const { repository, plan, lowers } = build;
    const command = plan.commands.install;
    this.progress(repository.resource).report({ type: "step", step: "install", command });
    await this.#sets.obtain(orderOf(build), this.#watched(repository, job));
    return [setOf(plan) ?? [], lowers].flat();
  }

  async checkOutCommit(build: Build, job: Job): Promise<void> {
    const { repository, plan, lowers } = build;
    const { trees, repositories } = this.#host;
    const { resource } = repository;
    const name = String(lowers.at(-1));
    const from = trees.facts(resource, name)?.sha;
    if (!from) throw lost();
    const { upper } = layerPaths(this.#builders.layer(resource));
    const base = { base: trees.path(resource, name), from, upper };
    await this.#budgeted(build, async () => {
      await moveFromBase(await this.#start(build, job), repositories.mirror(resource), base, plan);
    });
    this.#builders.mark(resource);
  }

  async runBuild(build: Build, job: Job): Promise<void> {
    const { repository, plan } = build;
    const checkout = await this.#resume(build, job);
    await this.#budgeted(build, async () => {
      const layer = this.#builders.layer(repository.resource);
      await completeInstall(this.#host, orderOf(build), checkout, layer);
      const command = plan.commands.build;
      this.progress(repository.resource).report({ type: "step", step: "build", command });
      await checkout.build(plan);
    });
  }

  async sealBuild(build: Build, job: Job): Promise<Snapshot> {
    const { trees, recipes, sandboxes } = this.#host;
    const { repository, plan, lowers } = build;
    const { resource } = repository;
    this.progress(resource).report({ type: "step", step: "warm" });
    const id = digest(job.key, repository.edition, plan.sha).slice(0, 16);
    const snapshot = { ...plan, id, lowers, createdAt: new Date().toISOString() };
    if (build.isBaseAll) return snapshot;

    const name = `build-${id}`;
    const layer = this.#builders.layer(resource);
    const { upper } = layerPaths(layer);
    const facts = { sha: plan.sha, lineage: await recipes.lineage(repository) };
    await trees.add(resource, name, facts, async () => {
      const checkout = await this.#resume(build, job);
      const sinceMs = this.#builders.markedAtMs(resource);
      await recordBuilt(checkout, await whereBuilt(trees, build, upper, sinceMs));
      await sandboxes.stop(layer);
      return upper;
    });
    this.#builders.release(resource);
    return { ...snapshot, lowers: [name, ...lowers] };
  }

  /** Everything of a repository but its salvaged work. No workspace may be left on it. */
  async removeFiles({ resource }: Repository, signal: AbortSignal): Promise<void> {
    const { trees, sandboxes, spares, repositories, hold } = this.#host;
    // Once its step is cancelled, the next build may have begun.
    signal.throwIfAborted();
    await Promise.all([
      spares.drop(resource),
      this.#builders.drop(resource),
      this.#sets.cancel(resource),
    ]);
    await hold.change(async () => {
      const archived = await trees.archives.list(groupOf(resource));
      for (const name of new Set([...trees.names(resource), ...archived.keys()])) {
        await trees.remove(resource, name, () => signal.aborted);
      }
      for (const folder of [trees.workshop(resource, ""), trees.path(resource, "")]) {
        signal.throwIfAborted();
        await sandboxes.remove(folder);
      }
      signal.throwIfAborted();
      await repositories.remove(resource);
    });
    this.#progress.delete(resource);
  }

  /** The next build is taken to be as large as the last. */
  #budgeted({ repository, current }: Build, work: () => Promise<void>): Promise<void> {
    const last = this.#host.trees.facts(repository.resource, current?.lowers[0]);
    return this.#host.capacity.spend(repository, last?.bytes ?? 0, work);
  }

  /** Begins in an empty layer, also when the step is repeated. */
  async #start({ repository, plan, lowers }: Build, job: Job): Promise<Checkout> {
    // A step that was cancelled must not boot a sandbox behind the one that cleans up.
    job.signal.throwIfAborted();
    const spec = specOver(this.#host, repository, { ...plan, lowers });
    return this.#checkout(await this.#builders.take(repository.resource, spec), repository, job);
  }

  /** A layer whose sandbox has ended may lack writes, so it is not booted again. */
  async #resume({ repository }: Build, job: Job): Promise<Checkout> {
    const sandbox = await this.#host.sandboxes.find(this.#builders.layer(repository.resource));
    if (!sandbox || !this.#builders.isTaken(repository.resource)) throw lost();
    return this.#checkout(sandbox, repository, job);
  }

  #checkout(sandbox: Sandbox, repository: Repository, job: Job): Checkout {
    const mirror = this.#host.repositories.mirror(repository.resource);
    return new Checkout(sandbox, mirror, repository, this.#watched(repository, job));
  }

  #watched({ resource }: Repository, job: Job): Required<Job> {
    const progress = this.progress(resource);
    const onOutput = (text: string): void => {
      progress.report({ type: "output", text });
      job.onOutput?.(text);
    };
    return { ...job, onOutput };
  }
}

function orderOf({ repository, plan, current, lowers }: Build): SetOrder {
  const near = [...lowers, ...(current?.lowers ?? [])];
  return { repository, recipe: plan, tip: plan, near, isForThread: false };
}

function lost(): BerthError {
  return new BerthError("exec-lost", "The build's sandbox or its files were lost.");
}
