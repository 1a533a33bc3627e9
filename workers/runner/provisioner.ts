import { createHash } from "node:crypto";
import { existsSync } from "node:fs";
import { join } from "node:path";
import type { Plan, Recipe, Repository, Snapshot, Tip } from "../../machines/repository.ts";
import { entryOf } from "../../storage/data-layout.ts";
import { Checkout, type Job } from "./checkout.ts";
import { type Host, specOver } from "./host.ts";
import { Progress } from "./progress.ts";

type Build = { repository: Repository; plan: Plan };

/** Makes and removes snapshots. Each method is one step of a resident, and safe to repeat. */
export class Provisioner {
  readonly #host: Host;
  readonly #progress = new Map<string, Progress>();

  constructor(host: Host) {
    this.#host = host;
  }

  progress(resource: string): Progress {
    const progress = this.#progress.get(resource) ?? new Progress();
    this.#progress.set(resource, progress);
    return progress;
  }

  async plan(repository: Repository, { signal }: Job): Promise<Plan> {
    const { repositories, recipes } = this.#host;
    const progress = this.progress(repository.resource);
    progress.report({ type: "step", step: "clone" });
    const onProgress = (text: string): void => progress.report({ type: "output", text });
    const tip = await repositories.sync(repository, { signal, onProgress });
    return { ...tip, ...(await recipes.of(repository, tip.sha)) };
  }

  async cloneMirror(repository: Repository, { signal }: Job): Promise<Tip & Recipe> {
    const { repositories } = this.#host;
    const progress = this.progress(repository.resource);
    progress.report({ type: "step", step: "clone" });
    const onProgress = (text: string): void => progress.report({ type: "output", text });
    await repositories.mirror(repository.resource).clone(repository.url, { signal, onProgress });
    const tip = await repositories.defaultTip(repository);
    return { ...tip, ...(await this.#host.recipes.of(repository, tip.sha)) };
  }

  async checkOut({ repository, plan }: Build, job: Job): Promise<void> {
    await this.#host.sandboxes.remove(this.#layer(repository));
    await (await this.#open(repository, job)).clone(plan);
  }

  /** Runs the install or the build command, if the commit has one. */
  async run(step: "install" | "build", { repository, plan }: Build, job: Job): Promise<void> {
    const command = plan.commands[step];
    this.progress(repository.resource).report({ type: "step", step, command });
    await (await this.#open(repository, job))[step](plan);
  }

  async sealSnapshot({ repository, plan }: Build, job: Job): Promise<Snapshot> {
    const snapshot = await this.seal({ repository, plan }, job);
    job.signal.throwIfAborted();
    await this.#host.spares.keep(repository.resource, specOver(this.#host, repository, snapshot));
    return snapshot;
  }

  async seal({ repository, plan }: Build, job: Job): Promise<Snapshot> {
    const { layout, sandboxes, hold } = this.#host;
    const progress = this.progress(repository.resource);
    progress.report({ type: "step", step: "warm" });
    const id = createHash("sha256").update(job.key).digest("hex").slice(0, 16);
    const target = join(entryOf(layout.snapshots, repository.resource), id);
    await hold.change(async () => {
      if (!existsSync(target)) {
        await (await this.#open(repository, job)).inGuest("recordBuilt");
        await sandboxes.seal(this.#layer(repository), target);
      }
      await sandboxes.remove(this.#layer(repository));
    });
    return { ...plan, id, lowers: [id], createdAt: new Date().toISOString() };
  }

  /** Everything of a repository but its salvaged work. No workspace may be left on it. */
  async removeFiles(repository: Repository): Promise<void> {
    const { layout, sandboxes, spares, repositories, hold } = this.#host;
    const { resource } = repository;
    await spares.drop(resource);
    await hold.change(async () => {
      await sandboxes.remove(this.#layer(repository));
      await sandboxes.remove(entryOf(layout.snapshots, resource));
      await repositories.remove(resource);
    });
    this.#progress.delete(resource);
  }

  #layer({ resource }: Repository): string {
    return entryOf(this.#host.layout.builds, resource);
  }

  async #open(repository: Repository, job: Job): Promise<Checkout> {
    const { resource, allowHosts } = repository;
    // A step that was cancelled must not boot a sandbox behind the one that cleans up.
    job.signal.throwIfAborted();
    const sandbox = await this.#host.sandboxes.wake({ layer: this.#layer(repository), allowHosts });
    const progress = this.progress(resource);
    const onOutput = (text: string): void => progress.report({ type: "output", text });
    const mirror = this.#host.repositories.mirror(resource);
    return new Checkout(sandbox, mirror, repository, { ...job, onOutput });
  }
}
