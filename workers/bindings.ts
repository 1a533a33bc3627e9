import { BerthError } from "../actors/index.ts";
import { type BindingContext, bindingId, type Thread } from "../machines/binding/context.ts";
import type { Caller } from "../machines/binding/decide-attach.ts";
import type { OwnBranch } from "../machines/binding/decide-ref.ts";
import { present } from "../machines/narrowing.ts";
import type { Workspace } from "../machines/repository.ts";
import { KeyedQueue } from "../storage/keyed-queue.ts";
import { type Attached, attach } from "./threads/attach.ts";
import type { BindingView } from "./threads/binding-actors.ts";
import { ThreadCheckpoints } from "./threads/checkpoints.ts";
import { attachedBinding, beginCall, failureOf, refuseIfStale } from "./threads/checks.ts";
import { type Errand, enter, type ThreadVisit } from "./threads/enter.ts";
import { type Look, lookIn } from "./threads/look-in.ts";
import type { Lookout } from "./threads/lookout.ts";
import type { SlotHolder } from "./threads/occupant.ts";
import type { Parts } from "./threads/parts.ts";
import type { AttachCall } from "./threads/plan-attach.ts";

export type DetachCall = Thread & Caller & { force?: boolean; pushed?: OwnBranch[] };

/** The calls on one thread. */
export class Bindings {
  readonly lookout: Lookout;
  readonly checkpoints: ThreadCheckpoints;
  readonly #parts: Parts;
  /** The attaches, detaches and copies of each thread. */
  readonly #lines = new KeyedQueue();

  constructor(parts: Parts) {
    this.#parts = parts;
    this.lookout = parts.lookout;
    this.checkpoints = new ThreadCheckpoints(parts, (thread, work) => this.#inLine(thread, work));
  }

  async attach(call: AttachCall): Promise<Attached> {
    await beginCall(this.#parts, call);
    return this.#inLine(call, () => attach(this.#parts, call));
  }

  async enter(call: Thread & Caller, errand: Errand): Promise<ThreadVisit> {
    await beginCall(this.#parts, call);
    return enter(this.#parts, call, errand);
  }

  /** With `isRunOnly`, a call that names another run than the thread's is refused. */
  lookIn(call: Thread & Caller, options?: { isRunOnly: boolean }): Promise<Look> {
    return lookIn(this.#parts, call, options);
  }

  /** `released` is false if the thread had no workspace. Throws if it keeps the one that it has. */
  async detach(call: DetachCall): Promise<{ released: boolean; binding?: BindingContext }> {
    const { actors } = this.#parts;
    const { force = false, runId, pushed = [] } = call;
    await beginCall(this.#parts, call);
    if (force) await this.#interrupt(call, runId);
    return this.#inLine(call, async () => {
      for (;;) {
        const before = (await actors.settled(call))?.context;
        if (!before?.workspace && (!before?.ref || pushed.length === 0)) {
          return { released: false, binding: before };
        }
        refuseIfStale(before, call);
        const binding = await actors.ask(call, { type: "detach", force, runId, pushed });
        if (!binding) continue;
        if (binding.workspace) throw failureOf(binding);
        return { released: before.workspace !== null, binding };
      }
    });
  }

  /** Sets when the thread's run ends. Until then it keeps its slot and its workspace. */
  async setDeadline(
    call: Thread & Caller & { runId: string; remainingMs: number },
  ): Promise<number> {
    const { actors, admission } = this.#parts;
    const { runId, remainingMs } = call;
    await beginCall(this.#parts, call);
    for (;;) {
      const { resident, run } = await attachedBinding(this.#parts, call);
      if (run && run.id !== runId) {
        const message = `This thread's run is ${run.id}, not ${runId}. Attach with that runId first.`;
        throw new BerthError("stale-run", message);
      }
      const leave =
        remainingMs > 0 ? await admission.take(call, present(resident), "run") : undefined;
      const view = await actors.send(call, { type: "deadline", runId, remainingMs }).finally(leave);
      if (view) return present(view.context.run?.endsAt);
    }
  }

  page(query: { resource?: string; tag?: string; after?: string }): Promise<BindingView[]> {
    return this.#parts.actors.page(query);
  }

  /** The keys of a repository's threads that have a workspace, or are getting one. */
  async holding(resource: string): Promise<string[]> {
    const keys: string[] = [];
    for await (const { context } of this.#parts.actors.scan({ resource, tag: "holding" })) {
      keys.push(context.threadKey);
    }
    return keys;
  }

  /** Who holds each slot. */
  async workload(resource: string): Promise<SlotHolder[]> {
    await this.#parts.admission.recovered();
    return this.#parts.slots.workload(resource);
  }

  /** An admin's forced salvage and removal of every workspace. Throws if one cannot be salvaged. */
  async release(resource: string): Promise<{ threadKey: string; salvaged?: string }[]> {
    const { actors } = this.#parts;
    const released = [];
    for (const threadKey of await this.holding(resource)) {
      const thread = { resource, threadKey };
      await this.#interrupt(thread);
      for (let view = await actors.settled(thread); view?.context.workspace; ) {
        const binding = await actors.evict(thread, view.context.workspace, { cause: "release" });
        if (binding?.workspace) throw failureOf(binding);
        if (binding) released.push({ threadKey, salvaged: binding.outcome.salvage?.id });
        view = await actors.settled(thread);
      }
    }
    return released;
  }

  /** Lends a workspace that is never salvaged or listed. It takes a slot like any other. */
  withDisposable<Result>(
    resource: string,
    ref: string | undefined,
    use: (workspace: Workspace) => Promise<Result>,
  ): Promise<Result> {
    return this.#parts.disposables.with(resource, ref, use);
  }

  /** A run that is over cannot end its successor's attach. */
  async #interrupt(thread: Thread, runId?: string): Promise<void> {
    const { actors } = this.#parts;
    const call = (await actors.get(thread))?.context.call;
    if (call?.type !== "attach" || (runId && runId !== (call.request.runId ?? runId))) return;
    await actors.send(thread, { type: "interrupt" });
  }

  #inLine<Result>({ resource, threadKey }: Thread, work: () => Promise<Result>): Promise<Result> {
    return this.#lines.run(bindingId(resource, threadKey), work);
  }
}
