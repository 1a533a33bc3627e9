import { type Actors, type ActorView, type Address, BerthError } from "../actors/index.ts";
import {
  type Attach,
  type BindingContext,
  type BindingEvent,
  bindingId,
  type Detach,
} from "../machines/binding-context.ts";
import { type Caller, staleFence, unbound } from "../machines/decide-attach.ts";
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

  /** The check before each call on a workspace. */
  async workspace(call: Thread & Caller): Promise<Workspace> {
    await this.#checkFence(call);
    const workspace = (await this.settled(call))?.workspace;
    if (!workspace) throw notAttached();
    return workspace;
  }

  /** `prepare` sees the binding as the event will find it. */
  async attach(
    call: Thread & Caller,
    prepare: (binding: BindingContext | undefined) => Promise<Attach>,
  ): Promise<BindingContext> {
    await this.#checkFence(call);
    return this.#inLine(call, async () => this.#ask(call, await prepare(await this.settled(call))));
  }

  /** Undefined if the thread had no workspace. */
  async detach(call: Thread & Caller & { force?: boolean }): Promise<BindingContext | undefined> {
    await this.#checkFence(call);
    const view = await this.#actors.get<BindingContext>(addressOf(call));
    if (call.force && view?.context.call?.type === "attach")
      await this.#send(call, { type: "interrupt" });
    return this.#inLine(call, async () => {
      const binding = await this.settled(call);
      await this.#checkFence(call);
      return binding?.workspace
        ? this.#ask(call, { type: "detach", force: call.force })
        : undefined;
    });
  }

  page(query: { resource?: string; tag?: string; after?: string }): Promise<BindingView[]> {
    const { resource, tag, after } = query;
    const idPrefix = resource && bindingId(resource, "");
    return this.#actors.list({ machine: "binding", idPrefix, tag, after, limit: threadsPerPage });
  }

  /** The keys of a repository's threads that have a workspace, or are getting one. */
  async holding(resource: string, _number?: number): Promise<string[]> {
    const keys: string[] = [];
    for (let after: string | undefined; ; ) {
      const views = await this.page({ resource, tag: "holding", after });
      keys.push(...views.map((view) => view.context.threadKey));
      if (views.length < threadsPerPage) return keys;
      after = views.at(-1)?.id;
    }
  }

  async workload(
    _resource: string,
  ): Promise<
    { threadKey: string; resident: number; runId: string | null; why: string; since: string }[]
  > {
    return [];
  }

  async release(
    resource: string,
    number?: number,
  ): Promise<{ threadKey: string; salvaged?: string }[]> {
    const released = [];
    for (const threadKey of await this.holding(resource, number)) {
      const binding = await this.detach({ resource, threadKey, force: true });
      if (binding) released.push({ threadKey, salvaged: binding.outcome.salvage?.id });
    }
    return released;
  }

  async withDisposable<Result>(
    _resource: string,
    _ref: string | undefined,
    _use: (workspace: Workspace) => Promise<Result>,
  ): Promise<Result> {
    throw new BerthError("not-ready", "This server has no disposable workspaces.");
  }

  /** A higher fence goes on record at once, whatever becomes of its call. */
  async #checkFence(call: Thread & Caller): Promise<void> {
    const { fence } = call;
    if (fence === undefined) return;
    const bound = (await this.#actors.get<BindingContext>(addressOf(call)))?.context ?? unbound;
    const stale = staleFence(bound, call);
    if (stale) throw BerthError.from(stale);
    if (fence !== bound.fence) await this.#send(call, { type: "fence", fence });
  }

  async #send({ resource, threadKey }: Thread, event: BindingEvent): Promise<void> {
    const input = { resource, threadKey };
    await this.#actors.send(addressOf(input), event, { input });
  }

  async #ask(thread: Thread, event: Attach | Detach): Promise<BindingContext> {
    await this.#send(thread, event);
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
