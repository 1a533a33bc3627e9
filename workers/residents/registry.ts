import { isDeepStrictEqual } from "node:util";
import type { Actors } from "../../actors/index.ts";
import { type Occupant, registryAddress } from "../../machines/registry/admission.ts";
import type { RegistryContext, RegistryEvent } from "../../machines/registry/machine.ts";
import type { Repository } from "../../machines/repository.ts";
import type { ResidentContext, ResidentPolicy } from "../../machines/resident/context.ts";
import { KeyedQueue } from "../../storage/keyed-queue.ts";
import type { Bindings } from "../bindings.ts";
import type { Residents } from "./residents.ts";
import { addressOf, type ResidentView, stateOf } from "./view.ts";

export interface RegistryOptions extends ResidentPolicy {
  residentCap: number;
  watchdogIntervalMs: number;
}

export interface Admitted {
  view: ResidentView;
  /** The records of those that made room, so that they can be onboarded again. */
  evicted: Repository[];
}

/** Calls on the registry's actor: all that changes a repository's record. */
export class Registry {
  readonly #actors: Actors;
  readonly #residents: Residents;
  readonly #bindings: Bindings;
  readonly #options: RegistryOptions;
  /** A reconfigure reads the record that it changes, so two must not overlap. */
  readonly #changes = new KeyedQueue();

  constructor(actors: Actors, residents: Residents, bindings: Bindings, options: RegistryOptions) {
    this.#actors = actors;
    this.#residents = residents;
    this.#bindings = bindings;
    this.#options = options;
  }

  /** Hands this generation's settings to the actors that hold others. */
  async configure(): Promise<void> {
    const { watchdogIntervalMs } = this.#options;
    const { context } = await this.#actors.create<RegistryContext>(registryAddress, {
      watchdogIntervalMs,
    });
    if (context.watchdogIntervalMs !== watchdogIntervalMs) {
      await this.#send({ type: "configure", watchdogIntervalMs });
    }
    const policy = policyOf(this.#options);
    const views = await this.#residents.all();
    const outdated = views.filter((view) => !isDeepStrictEqual(view.context.policy, policy));
    await Promise.all(
      outdated.map(({ id }) => this.#actors.send(addressOf(id), { type: "configure", policy })),
    );
  }

  /** A repository that is down may be onboarded again. */
  async onboard(repository: Repository, evictColdest: boolean): Promise<Admitted> {
    const view = await this.#actors.get<ResidentContext>(addressOf(repository.resource));
    return this.#apply(repository, !view?.tags.includes("down"), evictColdest);
  }

  reconfigure(
    resource: string,
    change: (old: Repository) => Partial<Repository>,
    evictColdest: boolean,
  ): Promise<Admitted> {
    return this.#changes.run(resource, async () => {
      const old = await this.#residents.repository(resource);
      return this.#apply({ ...old, ...change(old) }, false, evictColdest);
    });
  }

  /** Runs the watchdog now, or joins its pass. */
  async inspect(): Promise<string[]> {
    await this.#send({ type: "inspect" });
    const { context } = await this.#actors.waitFor<RegistryContext>(
      registryAddress,
      ({ value }) => value === "waiting",
    );
    return context.inspection?.findings ?? [];
  }

  async state(): Promise<RegistryContext | undefined> {
    return (await this.#actors.get<RegistryContext>(registryAddress))?.context;
  }

  async #apply(repository: Repository, isNew: boolean, evictColdest: boolean): Promise<Admitted> {
    const { residentCap: cap, residentIdleMs: idleMs } = this.#options;
    const others = evictColdest ? await this.#residents.all() : [];
    const warm = others.filter(({ context }) => context.repository?.residents !== 0);
    const occupants = await Promise.all(warm.map((view) => this.#occupant(view)));
    const eviction = evictColdest ? { occupants, idleMs } : null;
    const policy = policyOf(this.#options);
    const { revision, evicted } = await this.#send({
      type: "apply",
      repository,
      policy,
      isNew,
      cap,
      eviction,
    });
    const view = await this.#actors.waitFor<ResidentContext>(
      addressOf(repository.resource),
      ({ context }) => context.revision >= revision,
    );
    const records = warm.flatMap(
      ({ id, context }) => (evicted.includes(id) && context.repository) || [],
    );
    return { view, evicted: records };
  }

  async #occupant(view: ResidentView): Promise<Occupant> {
    const { length } = await this.#bindings.workload(view.id);
    const threads = length > 0 ? `has ${length} active thread${length > 1 ? "s" : ""}` : null;
    const busy = view.tags.includes("busy") ? `is ${stateOf(view)}` : threads;
    return { resource: view.id, usedAt: view.context.usedAt, busy };
  }

  async #send(event: RegistryEvent): Promise<RegistryContext> {
    const input = { watchdogIntervalMs: this.#options.watchdogIntervalMs };
    return (await this.#actors.send<RegistryContext>(registryAddress, event, { input })).context;
  }
}

/** Only these go into an actor's context: the server's other settings include its secrets. */
function policyOf(options: ResidentPolicy): ResidentPolicy {
  return {
    refreshIntervalMs: options.refreshIntervalMs,
    slowRefreshIntervalMs: options.slowRefreshIntervalMs,
    residentIdleMs: options.residentIdleMs,
    keptSnapshots: options.keptSnapshots,
    slowAfterFailures: options.slowAfterFailures,
    retryDelayMs: options.retryDelayMs,
    recreateAfterFailures: options.recreateAfterFailures,
    downAfterFailures: options.downAfterFailures,
    rebuildsPerDay: options.rebuildsPerDay,
    residentStepDeadlineMs: options.residentStepDeadlineMs,
  };
}
