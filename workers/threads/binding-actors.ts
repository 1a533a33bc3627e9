import type { Actors, ActorView, Address } from "../../actors/index.ts";
import {
  type BindingCall,
  type BindingContext,
  type BindingEvent,
  bindingId,
  type Thread,
} from "../../machines/binding/context.ts";
import type { Removal } from "../../machines/binding/decide-removal.ts";
import type { Urgency } from "../../machines/binding/decide-stop.ts";
import type { Workspace } from "../../machines/repository.ts";
import type { Slots } from "./slots.ts";

export type BindingView = ActorView<BindingContext>;

export const threadsPerPage = 1000;

/** A pass over all threads holds this many in memory at a time. */
const threadsPerScan = 100;

export const isSettled = (view: BindingView): boolean => view.tags.includes("settled");

/** Reads binding actors and sends them events, and keeps the slots in step with them. */
export class BindingActors {
  readonly #actors: Actors;
  readonly #slots: Slots;

  constructor(actors: Actors, slots: Slots) {
    this.#actors = actors;
    this.#slots = slots;
  }

  get(thread: Thread): Promise<BindingView | undefined> {
    return this.#actors.get(addressOf(thread));
  }

  /** The binding, once any call under way has ended. */
  async settled(thread: Thread): Promise<BindingView | undefined> {
    const view = await this.get(thread);
    return !view || isSettled(view) ? view : this.#actors.waitFor(addressOf(thread), isSettled);
  }

  /** Undefined if the binding's state does not take that event. */
  async send(
    { resource, threadKey }: Thread,
    event: BindingEvent,
  ): Promise<BindingView | undefined> {
    const input = { resource, threadKey };
    const view = await this.#actors.send<BindingContext>(addressOf(input), event, { input });
    this.#slots.note(view.context);
    return view.handled ? view : undefined;
  }

  /** The binding when the call has ended; undefined if another call came first. */
  async ask(thread: Thread, call: BindingCall): Promise<BindingContext | undefined> {
    const view = await this.send(thread, call);
    if (!view || isSettled(view)) return view?.context;
    const { context } = await this.#actors.waitFor(addressOf(thread), isSettled);
    this.#slots.note(context);
    return context;
  }

  evict(thread: Thread, { id }: Workspace, removal: Removal): Promise<BindingContext | undefined> {
    return this.ask(thread, { type: "evict", workspaceId: id, removal });
  }

  /** Asks for a thread's sandbox to be stopped, and tells whether it was. */
  async rest(thread: Thread, urgency: Urgency): Promise<boolean> {
    if (!(await this.send(thread, { type: "rest", urgency }))) return false;
    const isDecided = (view: BindingView): boolean => !view.tags.includes("stopping");
    return (await this.#actors.waitFor(addressOf(thread), isDecided)).tags.includes("asleep");
  }

  page(
    query: { resource?: string; tag?: string; after?: string },
    limit = threadsPerPage,
  ): Promise<BindingView[]> {
    const { resource, tag, after } = query;
    const idPrefix = resource && bindingId(resource, "");
    return this.#actors.list({ machine: "binding", idPrefix, tag, after, limit });
  }

  async *scan(query: { resource?: string; tag?: string }): AsyncGenerator<BindingView> {
    for (let after: string | undefined; ; ) {
      const views = await this.page({ ...query, after }, threadsPerScan);
      yield* views;
      if (views.length < threadsPerScan) return;
      after = views.at(-1)?.id;
    }
  }
}

export function addressOf({ resource, threadKey }: Thread): Address {
  return { machine: "binding", id: bindingId(resource, threadKey) };
}
