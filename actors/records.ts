import type { ActorView, Address, Change } from "./api.ts";
import type { Failure } from "./error.ts";

// Machines' data is JSON text here, so that only the thread that needs it pays to parse it.

/** What an actor showed after one event. */
export interface Revision {
  seq: number;
  at: number;
  /** `value`, `context`, `tags`, `status` and `output`. */
  view: string;
}

/** All that a turn needs of an actor. */
export interface ActorRecord extends Revision {
  version: number;
  /** History, children, and the timers and steps that it waits for. */
  internals: string;
  /** The states and tags that `list` finds it by. */
  labels: string;
}

export interface LogEntry extends Revision {
  event: string;
  handled: boolean;
}

/** Work that a turn asked for. It is a row until its outcome is committed or it is cancelled. */
export interface Effect {
  key: string;
  kind: "step" | "timer" | "message";
  /** Effects wait only for others in the same lane. */
  lane: string;
  /** The actor that gets the outcome. */
  address: Address;
  /** A step's name, or an event's type. */
  name: string;
  /** A message's event. */
  event?: string;
  /** A step's input, or the input that creates a message's receiver. */
  input?: string;
  dueAt: number;
  attempt: number;
  /** How many later generations have started this attempt. */
  redeliveries: number;
  /** The generation that wrote the row. Unset until the row has been read back. */
  epoch?: number;
}

/** The cause of a turn. `effect` is the key of the effect that it settles. */
export type Stimulus =
  | { kind: "read" }
  | { kind: "create"; input?: string }
  | { kind: "event"; event: string; input?: string; key?: string; effect?: string }
  | { kind: "timer"; effect: string }
  | { kind: "result"; effect: string; output?: string; failure?: Failure }
  /** Parks the effect, untried. */
  | { kind: "park"; effect: string; failure: Failure };

export interface Turn {
  record: ActorRecord;
  event: string;
  handled: boolean;
  /** The sender's idempotency key. */
  key?: string;
  started: Effect[];
  /** Keys of the timers and steps that the actor no longer waits for. */
  ended: string[];
}

/** Stimuli for one actor, in order. */
export interface Task {
  /** Never used twice. The keys of new effects derive from it. */
  id: string;
  now: number;
  address: Address;
  record: ActorRecord | undefined;
  stimuli: Stimulus[];
}

/** A stimulus causes no turn when it is stale, and several when it also creates or migrates. */
export type Outcome = { turns: Turn[] } | { failure: Failure };

/** What one transaction writes. */
export interface Changes {
  turns: { address: Address; turn: Turn }[];
  /** Keys of effects whose outcome was taken. */
  settled: string[];
  /** Steps with a new attempt, due time or count of redeliveries. */
  revised: Effect[];
  parked: { key: string; failure: Failure }[];
}

export function toView<Context>({ machine, id }: Address, revision: Revision): ActorView<Context> {
  return { machine, id, seq: revision.seq, ...JSON.parse(revision.view), updatedAt: revision.at };
}

export function toChange(address: Address, { record, event }: Turn, before?: Revision): Change {
  return {
    view: toView(address, record),
    previous: before && toView(address, before),
    cause: JSON.parse(event).type,
    isWorking: JSON.parse(record.internals).steps.length > 0,
  };
}

export const stateLabel = (path: string): string => `state:${path}`;
export const tagLabel = (tag: string): string => `tag:${tag}`;

export const charsOf = (record: ActorRecord | undefined): number =>
  record ? record.view.length + record.internals.length : 0;

export const charsOfOutcome = (outcome: Outcome): number =>
  "turns" in outcome ? outcome.turns.reduce((sum, turn) => sum + charsOf(turn.record), 0) : 0;
