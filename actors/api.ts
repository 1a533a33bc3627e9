import type { AnyEventObject, AnyStateMachine, StateValue } from "xstate";
import type { Failure } from "./error.ts";

/** Names a top-level actor. `id` is any text. */
export interface Address {
  machine: string;
  id: string;
}

/** An actor as of one committed event. Views are shared between readers: do not change one. */
export interface ActorView<Context = unknown> extends Address {
  /** The number of the last event. Creation is event 1, and there are no gaps. */
  seq: number;
  value: StateValue;
  context: Context;
  tags: string[];
  status: "active" | "done";
  output?: unknown;
  updatedAt: number;
}

export interface SendResult<Context = unknown> extends ActorView<Context> {
  /** Whether any transition took the event. */
  handled: boolean;
}

export interface LoggedEvent<Context = unknown> {
  seq: number;
  at: number;
  event: AnyEventObject;
  /** The actor after the event. */
  view: ActorView<Context>;
}

export interface SendOptions {
  /** An event with a key that this actor has seen is not applied again, and gets the first answer. */
  key?: string;
  /** Creates the actor with this input, in the same commit, if it does not exist. */
  input?: unknown;
}

export interface WaitOptions {
  timeoutMs?: number;
  signal?: AbortSignal;
}

export interface SubscribeOptions {
  /** Starts after this sequence number. By default, after the actor's latest event. */
  after?: number;
  /** Ends the iteration, without an error. */
  signal?: AbortSignal;
}

export interface ListQuery {
  machine: string;
  /** An active state, as a dotted path. A parent state matches all of its children. */
  state?: string;
  tag?: string;
  idPrefix?: string;
  /** The last id of the previous page. */
  after?: string;
  /** 100 by default, 1,000 at most. A shorter page is the last. */
  limit?: number;
}

/** A step, timer or message whose outcome its actor could not take. */
export interface ParkedEffect {
  key: string;
  address: Address;
  kind: "step" | "timer" | "message";
  /** The step's `src`, or the event's type. */
  name: string;
  failure: Failure;
}

/** A step that failed for good, and whose machine took the failure with `onError`. */
export interface FailedStep {
  key: string;
  address: Address;
  name: string;
  failure: Failure;
  at: number;
}

export interface Actors {
  /** Creates an actor. One that exists is returned as it is. */
  create<Context = unknown>(address: Address, input?: unknown): Promise<ActorView<Context>>;
  /** Resolves once the event is on disk. */
  send<Context = unknown>(
    address: Address,
    event: AnyEventObject,
    options?: SendOptions,
  ): Promise<SendResult<Context>>;
  /** The latest view, or the one as of the retained event `seq`. */
  get<Context = unknown>(
    address: Address,
    options?: { seq?: number },
  ): Promise<ActorView<Context> | undefined>;
  /** Tries the current view and then every committed one. Fails with `wait-timeout`. */
  waitFor<Context = unknown>(
    address: Address,
    predicate: (view: ActorView<Context>) => boolean,
    options?: WaitOptions,
  ): Promise<ActorView<Context>>;
  subscribe<Context = unknown>(
    address: Address,
    options?: SubscribeOptions,
  ): AsyncIterable<LoggedEvent<Context>>;
  /** One page of views, in order of id. */
  list<Context = unknown>(query: ListQuery): Promise<ActorView<Context>[]>;
  /** One page of parked effects, in order of key. */
  parked(query?: { after?: string; limit?: number }): Promise<ParkedEffect[]>;
  /** One page of the failed steps that are still in the log, newest first. */
  failedSteps(query?: { after?: string; limit?: number }): Promise<FailedStep[]>;
  /**
   * Delivers a parked effect again, with all of its attempts. For a failed step, the machine has
   * moved on and so decides: it gets the event `{ type: "step.retry", step }`.
   */
  retry(key: string): Promise<void>;
  /** Gives up a parked message. */
  discard(key: string): Promise<void>;
  /** Aborts running steps and leaves them for the next generation. */
  close(): Promise<void>;
}

export interface StepContext {
  /** The idempotency key: the same for every attempt and redelivery of one invocation. */
  key: string;
  /** Counts from 1. Redelivery after a restart does not raise it. */
  attempt: number;
  /** Its reason is a `BerthError`: `step-cancelled`, `step-timeout` or `closed`. */
  signal: AbortSignal;
  /** The top-level actor that invoked the step. */
  address: Address;
}

// biome-ignore lint/suspicious/noExplicitAny: each handler in a table has an input type of its own.
export type StepHandler<Input = any, Output = unknown> = (
  input: Input,
  context: StepContext,
) => Promise<Output>;

/** Handlers by the top-level machine's name, then by `src`. */
export type StepHandlers = Record<string, Record<string, StepHandler>>;

/** One committed turn of an actor. */
export interface Change {
  view: ActorView;
  /** Absent for a new actor. */
  previous?: ActorView;
  /** The type of the event. */
  cause: string;
  /** Whether it now waits for a step. */
  isWorking: boolean;
}

/** By machine. One is called after each commit, before any step starts. It may miss a crash's last. */
export type Observers = ReadonlyMap<string, (change: Change) => void>;

/** XState's persisted snapshot. */
export interface StoredSnapshot {
  value: StateValue;
  // biome-ignore lint/suspicious/noExplicitAny: its shape is that of an older version.
  context: any;
  [field: string]: unknown;
}

export interface VersionedMachine {
  machine: AnyStateMachine;
  /** A whole number. A machine without one is version 1. */
  version: number;
  /** Brings a snapshot of an older version up to this one. Must be pure. */
  migrate?: (snapshot: StoredSnapshot, fromVersion: number) => StoredSnapshot;
}

/** The `machines` export of the module given to `openActors`. */
export type Machines = Record<string, AnyStateMachine | VersionedMachine>;

/** The part of pino that the runtime uses. */
export interface Log {
  warn(fields: object, message: string): void;
  error(fields: object, message: string): void;
}
