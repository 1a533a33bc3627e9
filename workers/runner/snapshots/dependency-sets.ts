import { once } from "node:events";
import { toFailure } from "../../../actors/error.ts";
import type { Job } from "../checkout.ts";
import type { Host } from "../host.ts";
import { setOf } from "../recipes.ts";
import { installSet, type SetOrder } from "./install-set.ts";
import { ofKind } from "./trees.ts";

interface Install {
  resource: string;
  done: Promise<void>;
  cancel: AbortController;
  askers: Set<Job>;
}

/** An install whose sandbox keeps dying is probably what kills it. */
const maxAttempts = 2;

/** What is set aside for a set that has no neighbour to judge by. */
const unknownBytes = 4 * 1024 * 1024;

/** Installs each dependency set once, however many ask for it. */
export class DependencySets {
  readonly #host: Host;
  readonly #installs = new Map<string, Install>();
  readonly #closing = new AbortController();
  readonly #archiving = new Set<Promise<unknown>>();

  constructor(host: Host) {
    this.#host = host;
  }

  isInstalling(resource: string, name: string): boolean {
    return this.#installs.get(name)?.resource === resource;
  }

  /** Resolves once the recipe's set is on disk. The install ends when its last asker gives up. */
  async obtain(order: SetOrder, job: Job): Promise<void> {
    const name = setOf(order.recipe);
    if (!name) return;
    while (this.#installs.get(name)?.cancel.signal.aborted) {
      await this.#installs.get(name)?.done.catch(() => {});
    }
    job.signal.throwIfAborted();
    if (this.#host.trees.facts(order.repository.resource, name)) return;

    const install = this.#installs.get(name) ?? this.#start(name, order);
    const left = new AbortController();
    install.askers.add(job);
    try {
      await Promise.race([install.done, once(job.signal, "abort", left)]);
    } finally {
      left.abort();
      install.askers.delete(job);
    }
    if (job.signal.aborted && install.askers.size === 0) {
      install.cancel.abort(job.signal.reason);
      await install.done.catch(() => {});
    }
    job.signal.throwIfAborted();
  }

  /** Archives a workspace's trees without holding its thread up. */
  archiveSoon({ repository }: Pick<SetOrder, "repository">, names: string[]): void {
    const { trees, log } = this.#host;
    const archived = Promise.all(
      names.map((name) => trees.archive(repository, name, this.#closing.signal)),
    )
      .catch(
        (err) =>
          this.#closing.signal.aborted || log.warn({ err, names }, "A tree was not archived"),
      )
      .finally(() => this.#archiving.delete(archived));
    this.#archiving.add(archived);
  }

  async cancel(resource: string): Promise<void> {
    const installs = [...this.#installs.values()].filter((it) => it.resource === resource);
    for (const { cancel } of installs) cancel.abort();
    await Promise.allSettled(installs.map(({ done }) => done));
  }

  async close(): Promise<void> {
    this.#closing.abort();
    await Promise.all(this.#archiving);
  }

  #start(name: string, order: SetOrder): Install {
    const cancel = new AbortController();
    const askers = new Set<Job>();
    const onOutput = (text: string): void => {
      for (const asker of askers) asker.onOutput?.(text);
    };
    const done = this.#install(name, order, { key: name, signal: cancel.signal, onOutput }).finally(
      () => this.#installs.delete(name),
    );
    const install = { resource: order.repository.resource, done, cancel, askers };
    this.#installs.set(name, install);
    return install;
  }

  async #install(name: string, order: SetOrder, job: Job): Promise<void> {
    const { trees, capacity, sandboxes } = this.#host;
    const { repository, near } = order;
    const { resource } = repository;
    // Without a good archive, it is installed anew.
    await trees.restore(repository, name, job.signal).catch(() => job.signal.throwIfAborted());
    const bytes = trees.facts(resource, ofKind("dependencies", near))?.bytes ?? unknownBytes;
    for (let attempt = 1; !trees.facts(resource, name); attempt++) {
      try {
        await capacity.spend(repository, bytes, () => installSet(this.#host, name, order, job));
      } catch (error) {
        if (toFailure(error).code !== "exec-lost" || attempt === maxAttempts) throw error;
      } finally {
        // A server that stops leaves the install running, for the next generation.
        if (job.signal.reason?.code !== "closed")
          await sandboxes.remove(trees.workshop(resource, name));
      }
    }
  }
}
