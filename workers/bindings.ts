import { type Actors, type ActorView, type Address, BerthError } from "../actors/index.ts";
import {
  type Attach,
  type BindingContext,
  bindingId,
  type Detach,
} from "../machines/binding-context.ts";
import { type Caller, staleFence } from "../machines/decide-attach.ts";
import type { Workspace } from "../machines/repository.ts";
import { notAttached } from "./runner/workspace-gate.ts";

export type BindingView = ActorView<BindingContext>;

export interface Thread {
  resource: string;
  threadKey: string;
}

export const threadsPerPage = 1000;

const isSettled = (view: BindingView): boolean => view.tags.includes("settled");

/** Calls on threads' binding actors. */
export class Bindings {
  readonly #actors: Actors;
  /** The last attach or detach in line, for each thread that has one. */
  readonly #lines = new Map<string, Promise<unknown>>();

  constructor(actors: Actors) {
    this.#actors = actors;
  }

  /** The binding, once any attach or detach under way has ended. */
  async settled(thread: Thread): Promise<BindingContext | undefined> {
    const view = await this.#actors.get<BindingContext>(addressOf(thread));
    if (!view || isSettled(view)) return view?.context;
    return (await this.#actors.waitFor(addressOf(thread), isSettled)).context;
  }

  /** The check before each call on a workspace. It writes only to record a higher fence. */
  async workspace(call: Thread & Caller): Promise<Workspace> {
    const binding = await this.settled(call);
    const stale = binding && staleFence(binding, call);
    if (stale) throw BerthError.from(stale);
    if (!binding?.workspace) throw notAttached();
    if (call.fence !== undefined && call.fence !== binding.fence) {
      await this.#actors.send(addressOf(call), { type: "fence", fence: call.fence });
    }
    return binding.workspace;
  }

  /** `prepare` sees the binding as the event will find it. */
  attach(
    thread: Thread,
    prepare: (binding: BindingContext | undefined) => Promise<Attach>,
  ): Promise<BindingContext> {
    return this.#inLine(thread, async () =>
      this.#ask(thread, await prepare(await this.settled(thread))),
    );
  }

  /** Undefined if the thread had no workspace. */
  detach(thread: Thread, call: Omit<Detach, "type">): Promise<BindingContext | undefined> {
    return this.#inLine(thread, async () => {
      const binding = await this.settled(thread);
      const stale = binding && staleFence(binding, call);
      if (stale) throw BerthError.from(stale);
      return binding?.workspace ? this.#ask(thread, { type: "detach", ...call }) : undefined;
    });
  }

  page(query: { resource?: string; tag?: string; after?: string }): Promise<BindingView[]> {
    const { resource, tag, after } = query;
    const idPrefix = resource && bindingId(resource, "");
    return this.#actors.list({ machine: "binding", idPrefix, tag, after, limit: threadsPerPage });
  }

  /** The keys of a repository's threads that have a workspace, or are getting one. */
  async holding(resource: string): Promise<string[]> {
    const keys: string[] = [];
    for (let after: string | undefined; ; ) {
      const views = await this.page({ resource, tag: "holding", after });
      keys.push(...views.map((view) => view.context.threadKey));
      if (views.length < threadsPerPage) return keys;
      after = views.at(-1)?.id;
    }
  }

  async #ask(thread: Thread, event: Attach | Detach): Promise<BindingContext> {
    const input = { resource: thread.resource, threadKey: thread.threadKey };
    await this.#actors.send(addressOf(thread), event, { input });
    const { context } = await this.#actors.waitFor(addressOf(thread), isSettled);
    const { failure, salvage } = context.outcome;
    if (!failure) return context;
    const details = { ...failure.details, ...(salvage && { salvaged: salvage.id }) };
    throw BerthError.from({ ...failure, details });
  }

  #inLine<Result>(thread: Thread, work: () => Promise<Result>): Promise<Result> {
    const { id } = addressOf(thread);
    const result = (this.#lines.get(id) ?? Promise.resolve()).then(work);
    const leave = (): void => {
      if (this.#lines.get(id) === last) this.#lines.delete(id);
    };
    const last = result.then(leave, leave);
    this.#lines.set(id, last);
    return result;
  }
}

function addressOf({ resource, threadKey }: Thread): Address {
  return { machine: "binding", id: bindingId(resource, threadKey) };
}
