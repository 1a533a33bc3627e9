import { type Actors, BerthError, type Log } from "../../actors/index.ts";
import { present } from "../../machines/narrowing.ts";
import { notOnboarded } from "../../machines/registry/admission.ts";
import type { Repository, Workspace } from "../../machines/repository.ts";
import type {
  ReleasedThread,
  ResidentContext,
  ResidentEvent,
} from "../../machines/resident/context.ts";
import { isStale } from "../../machines/resident/healing.ts";
import type { Served } from "../../machines/resident/steps.ts";
import { addressOf, isAtRest, type ResidentView, reasonOf, stateOf } from "./view.ts";

export interface ResidentsOptions {
  actors: Actors;
  now(): number;
  isWhole(served: Served): Promise<boolean>;
  log: Log;
  residentIdleMs: number;
}

const residentsPerPage = 1000;

/** The first attach after a long rest waits this long for a fetch, rather than get an old head. */
const glanceWaitMs = 5000;

/** Calls on repositories' resident actors. */
export class Residents {
  readonly #options: ResidentsOptions;
  readonly #actors: Actors;
  readonly #notedAt = new Map<string, number>();

  constructor(options: ResidentsOptions) {
    this.#options = options;
    this.#actors = options.actors;
  }

  async get(resource: string): Promise<ResidentView> {
    const view = await this.#actors.get<ResidentContext>(addressOf(resource));
    if (view?.tags.includes("registered")) return view;
    throw BerthError.from(notOnboarded(resource));
  }

  async repository(resource: string): Promise<Repository> {
    return present((await this.get(resource)).context.repository);
  }

  /** The members of a repository's pool. A cold one has a place for threads too. */
  async numbers(resource: string): Promise<number[]> {
    const { residents } = await this.repository(resource);
    return Array.from({ length: Math.max(residents, 1) }, (_, index) => index + 1);
  }

  async all(): Promise<ResidentView[]> {
    const views: ResidentView[] = [];
    for (;;) {
      const query = { machine: "resident", tag: "registered", limit: residentsPerPage };
      const page = await this.#actors.list<ResidentContext>({ ...query, after: views.at(-1)?.id });
      views.push(...page);
      if (page.length < residentsPerPage) return views;
    }
  }

  /** What a new workspace is made from. Builds a cold repository, and restores a lost snapshot. */
  async serving(resource: string): Promise<Served> {
    let view = await this.#fresh(await this.get(resource));
    if (view.tags.includes("serving") && (await this.#options.isWhole(servedBy(view)))) {
      return servedBy(view);
    }
    if (view.tags.includes("serving")) await this.send(resource, { type: "lost" });
    view = await this.#when(resource, (next) => !isWorthWaitingFor(next));
    if (view.tags.includes("cold")) {
      await this.send(resource, { type: "demand" });
      view = await this.#when(resource, (next) => !isWorthWaitingFor(next));
    }
    if (view.tags.includes("serving")) return servedBy(view);
    throw notServing(view);
  }

  /** The record for a cold workspace, once no removal is under way that would take its files. */
  async standing(resource: string): Promise<Repository> {
    const view = await this.#when(resource, ({ tags }) => !tags.includes("discarding"));
    if (!view.tags.includes("registered") || view.tags.includes("leaving")) throw notServing(view);
    return present(view.context.repository);
  }

  /** Throws unless a new workspace may be made now. */
  async admit({ repository: { resource }, snapshot }: Workspace): Promise<void> {
    await (snapshot.cold ? this.standing(resource) : this.serving(resource));
  }

  /** Costs a commit only a few times in each idle period, so it may be called for every command. */
  noteUse(resource: string): void {
    const { now, residentIdleMs, log } = this.#options;
    if (now() - (this.#notedAt.get(resource) ?? -Infinity) < residentIdleMs / 60) return;
    this.#notedAt.set(resource, now());
    this.send(resource, { type: "used" }).catch((err) =>
      log.warn({ err, resource }, "A repository's use was not recorded"),
    );
  }

  /** Starts a cycle now, or right after the one that runs. */
  async refresh(resource: string): Promise<void> {
    await this.send(resource, { type: "refresh" });
  }

  /** Offboards or resets, after salvaging every thread's work. Joins one that is under way. */
  async depart(resource: string, type: "offboard" | "reset"): Promise<ReleasedThread[]> {
    const { departure } = (await this.send(resource, { type })).context;
    const { context } = await this.#when(resource, ({ tags }) => !tags.includes("leaving"));
    if (context.departed.failure) throw BerthError.from(context.departed.failure);
    const isDone = type === "reset" ? departure === "reset" : departure !== "reset";
    return isDone ? context.departed.released : this.depart(resource, type);
  }

  async send(resource: string, event: ResidentEvent): Promise<ResidentView & { handled: boolean }> {
    await this.get(resource);
    return this.#actors.send<ResidentContext>(addressOf(resource), event);
  }

  settled(resource: string, signal?: AbortSignal): Promise<ResidentView> {
    return this.#actors.waitFor(addressOf(resource), isAtRest, { signal });
  }

  #when(resource: string, predicate: (view: ResidentView) => boolean): Promise<ResidentView> {
    return this.#actors.waitFor(addressOf(resource), predicate);
  }

  /** A resident that has not fetched for longer than its interval takes a glance first. */
  async #fresh(found: ResidentView): Promise<ResidentView> {
    const { now } = this.#options;
    const isOld =
      found.tags.includes("serving") && isAtRest(found) && isStale(found.context, now());
    const view = isOld ? await this.send(found.id, { type: "used" }) : found;
    const isGlancing = (next: ResidentView): boolean =>
      next.context.isGlance && next.tags.includes("fetching");
    const timeoutMs = view.context.checkedAt + glanceWaitMs - now();
    if (!isGlancing(view) || timeoutMs <= 0) return view;
    return this.#actors
      .waitFor<ResidentContext>(view, (next) => !isGlancing(next), { timeoutMs })
      .catch(() => this.get(view.id));
  }
}

function servedBy({ context }: ResidentView): Served {
  return { repository: present(context.repository), snapshot: present(context.snapshot) };
}

function isWorthWaitingFor({ tags, context }: ResidentView): boolean {
  const isBuiltOnDemand = context.repository?.residents === 0 && !tags.includes("leaving");
  return tags.includes("unpacking") || (isBuiltOnDemand && tags.includes("busy"));
}

export function notServing(view: ResidentView): BerthError {
  if (!view.tags.includes("registered")) return BerthError.from(notOnboarded(view.id));
  const state = stateOf(view);
  const problem = view.tags.includes("leaving")
    ? "is being removed."
    : state === "onboarding"
      ? "is still onboarding. Try again when it is warm."
      : `has no snapshot to serve. Fix the cause, then ${state === "down" ? "rebuild it" : "try again"}. ${reasonOf(view)}`;
  const details = { state, reason: reasonOf(view) };
  return new BerthError("not-serving", `${view.id} ${problem}`, { details });
}
