import { BerthError, toFailure } from "../actors/index.ts";
import {
  type BindingContext,
  bindingId,
  reconfigured,
  type Thread,
} from "../machines/binding-context.ts";
import { type Caller, staleFence, unbound } from "../machines/decide-attach.ts";
import type { OwnBranch, RefChoice } from "../machines/decide-ref.ts";
import { present } from "../machines/narrowing.ts";
import type { Workspace } from "../machines/repository.ts";
import type { Sandbox } from "../sandbox/contract.ts";
import type { Admission } from "./threads/admission.ts";
import type { BindingActors, BindingView } from "./threads/binding-actors.ts";
import type { Disposables } from "./threads/disposables.ts";
import type { Lookout } from "./threads/lookout.ts";
import { missingWorkspace } from "./threads/notice.ts";
import type { SlotHolder } from "./threads/occupant.ts";
import { policyOf, type ThreadPorts } from "./threads/options.ts";
import { type AttachCall, planAttach } from "./threads/plan-attach.ts";
import type { Slots } from "./threads/slots.ts";

interface Parts extends ThreadPorts {
  actors: BindingActors;
  slots: Slots;
  admission: Admission;
  lookout: Lookout;
  disposables: Disposables;
}

/** A call's use of its thread's sandbox and slot. */
export interface ThreadVisit {
  sandbox: Sandbox;
  /** A command that may still run keeps the slot until it ends. */
  leave(options?: { mayStillRun: boolean }): void;
}

export type DetachCall = Thread & Caller & { force?: boolean; pushed?: OwnBranch[] };

/** The calls on one thread. */
export class Bindings {
  readonly lookout: Lookout;
  readonly #parts: Parts;
  /** The last attach or detach in line, for each thread that has one. */
  readonly #lines = new Map<string, Promise<unknown>>();

  constructor(parts: Parts) {
    this.#parts = parts;
    this.lookout = parts.lookout;
  }

  async attach(call: AttachCall): Promise<{ binding: BindingContext; choice: RefChoice | null }> {
    await this.#begin(call);
    return this.#inLine(call, async () => {
      for (;;) {
        const attached = await this.#tryAttach(call);
        if (attached) return attached;
      }
    });
  }

  /** The way into a thread's sandbox. While the sandbox is awake, this commits nothing. */
  async enter(call: Thread & Caller, why: "command" | "file"): Promise<ThreadVisit> {
    const { actors, admission, residents, runner } = this.#parts;
    await this.#begin(call);
    for (;;) {
      const { resident } = await this.#attached(call);
      const leaveSlot = await admission.take(call, resident, why);
      let view: BindingView | undefined;
      try {
        if (why === "command") await admission.admitCommand();
        const repository = await residents.repository(call.resource);
        // Read again, since anything may have happened during the wait for the slot.
        view = await actors.get(call);
        if (!view?.tags.includes("awake")) view = await actors.send(call, { type: "wake" });
        if (view) {
          refuseIfStale(view.context, call);
          const workspace = reconfigured(present(view.context.workspace), repository);
          const { sandbox, leave } = await runner.gate.enter(workspace);
          admission.noteAwake(call, resident);
          return {
            sandbox,
            leave(options) {
              leave();
              if (options?.mayStillRun) void admission.leaveAfterCommands(workspace, leaveSlot);
              else leaveSlot();
            },
          };
        }
        leaveSlot();
      } catch (error) {
        leaveSlot();
        const { code } = toFailure(error);
        if (code === "workspace-lost") await this.#present(call);
        // A removal closed the gate. When it has ended, the binding says how.
        const isOvertaken = code === "not-attached" || code === "workspace-lost";
        if (!isOvertaken || (await actors.get(call))?.seq === view?.seq) throw error;
      }
    }
  }

  /** `released` is false if the thread had no workspace. Throws if it keeps the one that it has. */
  async detach(call: DetachCall): Promise<{ released: boolean; binding?: BindingContext }> {
    const { actors } = this.#parts;
    const { force = false, runId, pushed = [] } = call;
    await this.#begin(call);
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
    await this.#begin(call);
    for (;;) {
      const { resident, run } = await this.#attached(call);
      if (run && run.id !== runId) {
        const message = `This thread's run is ${run.id}, not ${runId}. Attach with that runId first.`;
        throw new BerthError("stale-run", message);
      }
      const leave = remainingMs > 0 ? await admission.take(call, resident, "run") : undefined;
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

  /** Undefined if a sweep changed the binding while the attach was prepared. */
  async #tryAttach(
    call: AttachCall,
  ): Promise<{ binding: BindingContext; choice: RefChoice | null } | undefined> {
    const { actors, admission, residents, options, newId } = this.#parts;
    const bound = await this.#present(call);
    const { makesWorkspace, ...plan } = await planAttach(this.#parts, call, bound);
    const placed = bound?.resident ?? null;
    const { resident, leave } = makesWorkspace
      ? await admission.place(call, placed, "attach")
      : { resident: present(placed), leave: await admission.take(call, present(placed), "attach") };
    try {
      const repository = await residents.repository(call.resource);
      if (makesWorkspace) await admission.admitWorkspace(repository);
      const binding = await actors.ask(call, {
        type: "attach",
        id: newId(),
        found: bound?.workspace?.id ?? null,
        ...plan,
        resident,
        policy: policyOf(options, repository),
      });
      if (binding?.workspace) admission.noteAwake(call, resident);
      if (binding?.outcome.failure) throw failureOf(binding);
      return binding && { binding, choice: plan.choice };
    } finally {
      leave();
    }
  }

  /** What each call does first. A higher fence goes on record, whatever becomes of its call. */
  async #begin(call: Thread & Caller): Promise<void> {
    const { actors, residents } = this.#parts;
    const { resource, fence, runId } = call;
    await residents.repository(resource);
    residents.noteUse(resource);
    if (fence === undefined) return;
    const bound = (await actors.get(call))?.context;
    refuseIfStale(bound, call);
    if (fence !== bound?.fence) await actors.send(call, { type: "fence", fence, runId });
  }

  /** The settled binding, once it has learnt of any loss of its layer. */
  async #present(thread: Thread): Promise<BindingContext | undefined> {
    const { actors, runner } = this.#parts;
    const binding = (await actors.settled(thread))?.context;
    if (!binding?.workspace || !runner.gate.isLost(binding.workspace)) return binding;
    await actors.evict(thread, binding.workspace, { cause: "lost" });
    return (await actors.settled(thread))?.context;
  }

  async #attached(thread: Thread): Promise<BindingContext & { resident: number }> {
    const binding = (await this.#parts.actors.settled(thread))?.context;
    if (!binding?.workspace) throw missingWorkspace(binding);
    return { ...binding, resident: present(binding.resident) };
  }

  /** A run that is over cannot end its successor's attach. */
  async #interrupt(thread: Thread, runId?: string): Promise<void> {
    const { actors } = this.#parts;
    const call = (await actors.get(thread))?.context.call;
    if (call?.type !== "attach" || (runId && runId !== (call.request.runId ?? runId))) return;
    await actors.send(thread, { type: "interrupt" });
  }

  #inLine<Result>({ resource, threadKey }: Thread, work: () => Promise<Result>): Promise<Result> {
    const id = bindingId(resource, threadKey);
    const result = (this.#lines.get(id) ?? Promise.resolve()).then(work);
    const leave = (): void => {
      if (this.#lines.get(id) === last) this.#lines.delete(id);
    };
    const last = result.then(leave, leave);
    this.#lines.set(id, last);
    return result;
  }
}

function refuseIfStale(binding: BindingContext | undefined, caller: Caller): void {
  const stale = staleFence(binding ?? unbound, caller);
  if (stale) throw BerthError.from(stale);
}

function failureOf({ outcome: { failure, salvage } }: BindingContext): BerthError {
  const { code, message, details } = present(failure);
  return new BerthError(code, message, {
    details: { ...details, ...(salvage && { salvaged: salvage.id }) },
  });
}
