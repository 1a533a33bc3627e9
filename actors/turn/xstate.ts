// The only file that knows XState's internals. It runs real XState actors, for the length of one
// turn, in an actor system whose timers and promises are data.
import {
  Actor,
  type AnyActorLogic,
  type AnyEventObject,
  type AnyMachineSnapshot,
  type AnyStateMachine,
  createActor,
  createEmptyActor,
  isMachineSnapshot,
  StateMachine,
} from "xstate";
import type { StoredSnapshot } from "../api.ts";
import { BerthError, type Failure } from "../error.ts";
import { refMarker, storableFailure } from "../json.ts";
import { maxMicrosteps } from "../limits.ts";

/** The ids that lead from the top-level actor down to a child. */
export type Path = string[];

export interface Ref {
  id: string;
  src: unknown;
  systemId?: string;
  logic: AnyActorLogic;
  _parent?: Ref;
  _syncSnapshot?: boolean;
  _processingStatus: number;
  _send(event: AnyEventObject): void;
  start(): void;
  getSnapshot(): AnyMachineSnapshot & { input?: unknown; step?: string };
  toJSON(): unknown;
}

export interface Scheduler {
  schedule(source: Ref, target: Ref, event: AnyEventObject, delayMs: number, id?: string): void;
  cancel(source: Ref, id: string): void;
  cancelAll(source: Ref): void;
}

const running = 1;
const resolveType = "xstate.promise.resolve";
const rejectType = "xstate.promise.reject";

export const isRef = (value: object): boolean => value instanceof Actor;

/** A `reducer` is pure. A `process`, such as a callback or an observable, lives in memory. */
export function kindOf(logic: AnyActorLogic): "machine" | "promise" | "reducer" | "process" {
  if (logic instanceof StateMachine) return "machine";
  if (!logic.start) return "reducer";
  // XState does not tag its logic, so promise logic is known by how it takes a resolution.
  try {
    const next = logic.transition({ status: "active" }, { type: resolveType }, {} as never);
    return next.status === "done" ? "promise" : "process";
  } catch {
    return "process";
  }
}

/** The function that was given to `fromPromise`. */
export function promiseCreator(logic: AnyActorLogic): (args: object) => Promise<unknown> {
  return logic.config as (args: object) => Promise<unknown>;
}

/** The source of a `spawnChild` action, and undefined for any other action. */
export function spawnedBy(action: unknown): unknown {
  const { type, src } = (action ?? {}) as { type?: string; src?: unknown };
  return type === "xstate.spawnChild" ? src : undefined;
}

/** A top-level actor and its children, alive for one turn. */
export class ActorTree {
  readonly root: Ref;
  /** Whether a transition of the top-level machine was taken. */
  handled = false;
  readonly #named = new Map<string, Ref>();
  #microsteps = 0;
  #restoring: boolean;

  constructor(
    machine: AnyStateMachine,
    origin: { input: unknown } | { snapshot: StoredSnapshot },
    scheduler: Scheduler,
    newId: () => string,
  ) {
    this.#restoring = "snapshot" in origin;
    // An actor takes its system from its parent, and reports errors there rather than throwing.
    const parent = { system: this.#system(scheduler, newId) };
    this.root = createActor(machine, { id: machine.id, parent, ...origin } as never) as never;
    if ("snapshot" in origin) completeRestore(this.root, origin.snapshot);
  }

  start(): void {
    this.root.start();
    this.#restoring = false;
  }

  send(target: Ref, event: AnyEventObject): void {
    if (target._processingStatus === running) target._send(event);
  }

  settle(step: Ref, output: unknown, failure: Failure | undefined): void {
    this.send(
      step,
      failure ? { type: rejectType, data: failure } : { type: resolveType, data: output },
    );
  }

  /** The running promises, at any depth. */
  promises(parent = this.root): Ref[] {
    return childrenOf(parent).flatMap((child) => {
      if (child._processingStatus !== running) return [];
      return "isStep" in child.logic ? [child] : this.promises(child);
    });
  }

  /** Null for an actor that has left the tree. */
  pathOf(ref: Ref): Path | null {
    if (ref === this.root) return [];
    const parent = ref._parent;
    if (parent?.getSnapshot?.().children?.[ref.id] !== ref) return null;
    return this.pathOf(parent)?.concat(ref.id) ?? null;
  }

  find(path: Path | null): Ref | undefined {
    let ref: Ref | undefined = path ? this.root : undefined;
    for (const id of path ?? []) ref = ref?.getSnapshot().children?.[id];
    return ref;
  }

  /** XState's own persistence loses every reference that is not to a direct child. */
  persist(ref = this.root): StoredSnapshot {
    const snapshot = ref.getSnapshot();
    if (!isMachineSnapshot(snapshot)) return { ...(snapshot as object), error: undefined } as never;
    const { status, value, context, output } = snapshot;
    const historyValue: Record<string, unknown> = {};
    for (const [id, nodes] of Object.entries(snapshot.historyValue)) {
      historyValue[id] = nodes.map((node) => ({ id: node.id }));
    }
    const children = childrenOf(ref).map((child) => {
      const { id, src, systemId, _syncSnapshot: syncSnapshot } = child;
      return [id, { src, systemId, syncSnapshot, snapshot: this.persist(child) }];
    });
    const isParallel = snapshot._nodes.some((node) => node.type === "parallel");
    const order = isParallel ? snapshot._nodes.map((node) => node.id) : undefined;
    const rest = { historyValue, order, children: Object.fromEntries(children) };
    return { status, value, context, output, ...rest };
  }

  /** Turns the stored references in every context back into actors. */
  reviveContexts(owner = this.root): void {
    this.revive(owner.getSnapshot().context, owner);
    for (const child of childrenOf(owner)) this.reviveContexts(child);
  }

  revive(data: unknown, owner: Ref): void {
    if (typeof data !== "object" || data === null) return;
    for (const [key, member] of Object.entries(data)) {
      const path = member?.[refMarker];
      if (path === undefined) this.revive(member, owner);
      else Reflect.set(data, key, this.find(path) ?? stoppedChild(owner, member.id));
    }
  }

  #system(scheduler: Scheduler, newId: () => string): object {
    const named = this.#named;
    return {
      scheduler,
      _logger: console.log,
      _bookId: newId,
      get: (systemId: string) => named.get(systemId),
      getAll: () => Object.fromEntries(named),
      _set: (systemId: string, ref: Ref) => {
        if ((named.get(systemId) ?? ref) !== ref) {
          throw new Error(`Two actors have the system id "${systemId}".`);
        }
        named.set(systemId, ref);
      },
      _unregister: (ref: Ref) => {
        if (ref.systemId && named.get(ref.systemId) === ref) named.delete(ref.systemId);
      },
      // Called just before an actor's logic starts: the moment to keep a promise from running.
      _register: (_sessionId: string, ref: Ref) => {
        if (!ref._parent?.logic) return;
        if (typeof ref.src !== "string") throw unnamedChild(`The child "${ref.id}"`);
        // XState files every child that is spawned without an id under "undefined".
        const siblings: Record<string, unknown> = ref._parent.getSnapshot().children;
        delete siblings.undefined;
        siblings[ref.id] ??= ref;
        if (kindOf(ref.logic) !== "promise") return;
        ref.logic = { ...ref.logic, start: undefined, isStep: true } as AnyActorLogic;
      },
      _relay: (_source: Ref, target: Ref, event: AnyEventObject) => {
        // A restored child announces its snapshot again, which its parent has already seen.
        if (this.#restoring) return;
        const isError = event.type.startsWith("xstate.error.") && event.error instanceof Error;
        if (target.logic)
          target._send(isError ? { ...event, error: storableFailure(event.error) } : event);
        else if (!event.type.startsWith("xstate.")) {
          throw new Error("A top-level actor has no parent. Use sendToActor.");
        }
      },
      _sendInspectionEvent: (seen: { type: string; actorRef: Ref; _transitions?: unknown[] }) => {
        const ref = seen.actorRef;
        if (seen.type === "@xstate.actor")
          ref.toJSON = () => ({ [refMarker]: this.pathOf(ref), id: ref.id });
        if (!seen._transitions) return;
        if (ref === this.root && seen._transitions.length > 0) this.handled = true;
        if (++this.#microsteps > maxMicrosteps) {
          throw new Error(`It took over ${maxMicrosteps} microsteps. Look for a cycle.`);
        }
      },
    };
  }
}

export function parentLogic(ref: Ref): AnyActorLogic | undefined {
  return ref._parent?.logic;
}

export function unnamedChild(subject: string): BerthError {
  return new BerthError(
    "not-durable",
    `${subject} is spawned from inline logic, which cannot be found again after a restart. Name it in setup({ actors }).`,
  );
}

function completeRestore(ref: Ref, stored: StoredSnapshot): void {
  const restored = ref.getSnapshot();
  const { status, error, children, _nodes: nodes } = restored;
  if (status === "error" && stored.status !== "error") throw error;
  // The order in which parallel states were entered decides between their conflicting transitions.
  const order = stored.order as string[] | undefined;
  if (order?.length && order.length === nodes.length) {
    nodes.sort((a, b) => order.indexOf(a.id) - order.indexOf(b.id));
    restored.value = stored.value;
  }
  // XState drops a child that it cannot restore, and its parent would then wait forever.
  for (const [id, { src, snapshot }] of Object.entries(stored.children ?? {})) {
    if (children[id]) completeRestore(children[id], snapshot);
    else throw new Error(`It still runs "${src}". Keep that in setup({ actors }), or migrate.`);
  }
}

function childrenOf(ref: Ref): Ref[] {
  return Object.values<Ref>(ref.getSnapshot().children ?? {}).filter(Boolean);
}

/** Stands for a child that has left the tree. Only its id is remembered. */
function stoppedChild(owner: Ref, id: string): object {
  return Object.assign((createEmptyActor() as Actor<AnyActorLogic>).stop(), {
    id,
    _parent: owner,
    getSnapshot: () => ({ status: "stopped" }),
    toJSON: () => ({ [refMarker]: null, id }),
  });
}
