import { type Actors, type ActorView, type Address, BerthError } from "../actors/index.ts";
import type { Repository, Snapshot } from "../machines/repository.ts";
import type { ReleasedThread, ResidentContext } from "../machines/resident.ts";

export type ResidentView = ActorView<ResidentContext>;

const residentsPerPage = 1000;

/** Calls on repositories' resident actors. */
export class Residents {
  readonly #actors: Actors;

  constructor(actors: Actors) {
    this.#actors = actors;
  }

  async onboard(repository: Repository): Promise<void> {
    const { resource } = repository;
    const event = { type: "onboard", repository };
    const { handled } = await this.#actors.send(addressOf(resource), event, { input: {} });
    if (handled) return;
    const message = `${resource} is already onboarded. To start again, offboard it first.`;
    throw new BerthError("already-onboarded", message);
  }

  /** Joins an offboard that is under way. */
  async offboard(resource: string): Promise<ReleasedThread[]> {
    const { value } = await this.get(resource);
    if (value === "discarding") await this.settled(resource);
    await this.#actors.send(addressOf(resource), { type: "offboard" });
    const { context } = await this.settled(resource);
    if (context.failure) throw BerthError.from(context.failure);
    return context.released;
  }

  async get(resource: string): Promise<ResidentView> {
    const view = await this.#actors.get<ResidentContext>(addressOf(resource));
    if (view?.tags.includes("registered")) return view;
    const message = `${resource} is not onboarded. Add it with \`berth repo onboard\`.`;
    throw new BerthError("not-onboarded", message);
  }

  /** What a new workspace is made from. Fails unless the resident takes attaches. */
  async serving(resource: string): Promise<{ repository: Repository; snapshot: Snapshot }> {
    const view = await this.get(resource);
    const { repository, snapshot, failure } = view.context;
    if (view.tags.includes("serving") && repository && snapshot) return { repository, snapshot };
    const state = stateOf(view);
    const problem = view.tags.includes("leaving")
      ? "is being offboarded."
      : state === "down"
        ? `is down. Fix the cause, then onboard it again. ${failure?.message}`
        : "is still onboarding. Try again when it is warm.";
    throw new BerthError("not-serving", `${resource} ${problem}`, { details: { state } });
  }

  /** The resident, once no onboard or offboard is under way. */
  settled(resource: string, signal?: AbortSignal): Promise<ResidentView> {
    const isSettled = (view: ResidentView): boolean => !view.tags.includes("busy");
    return this.#actors.waitFor(addressOf(resource), isSettled, { signal });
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
}

/** The state that callers see. A failed onboard is down only once its files are gone. */
export function stateOf({ tags }: ResidentView): "onboarding" | "warm" | "down" {
  if (tags.includes("serving")) return "warm";
  return tags.includes("busy") && !tags.includes("leaving") ? "onboarding" : "down";
}

export function reasonOf(view: ResidentView): string | null {
  if (stateOf(view) !== "down") return null;
  const { failure } = view.context;
  return failure ? `${failure.code}: ${failure.message}` : "offboarded: It is being removed.";
}

function addressOf(resource: string): Address {
  return { machine: "resident", id: resource };
}
