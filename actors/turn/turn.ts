import type { AnyEventObject, StateValue } from "xstate";
import type { Address, StoredSnapshot } from "../api.ts";
import { type Catalog, type MachineDefinition, stepLane } from "../catalog.ts";
import { checkName, eventToJson } from "../input.ts";
import { fromOptionalJson, refMarker, toJson, toOptionalJson } from "../json.ts";
import {
  type ActorRecord,
  type Effect,
  type Stimulus,
  stateLabel,
  type Turn,
  tagLabel,
} from "../records.ts";
import { inTurn } from "./scope.ts";
import { type Timer, Timers } from "./timers.ts";
import { ActorTree, isRef, parentLogic, type Ref } from "./xstate.ts";

export type Applied = Exclude<Stimulus, { kind: "park" }>;

export interface TurnSetting {
  catalog: Catalog;
  address: Address;
  now: number;
  newKey(): string;
}

/** The part of a record that readers do not see. */
export interface Internals {
  historyValue: unknown;
  order: unknown;
  children: unknown;
  timers: Timer[];
  /** The keys of the running steps. */
  steps: string[];
}

/**
 * Applies one stimulus. Without a record, `create` makes the actor; `read` migrates it. Each turn
 * starts from stored text, so its result never depends on what happens to be in memory.
 */
export function takeTurn(
  setting: TurnSetting,
  record: ActorRecord | undefined,
  stimulus: Applied,
): Turn {
  const turn = new RunningTurn(setting, record);
  const { now, address } = setting;
  return inTurn({ now, address, post: turn.post }, () => turn.run(stimulus));
}

class RunningTurn {
  readonly #setting: TurnSetting;
  readonly #definition: MachineDefinition;
  readonly #record: ActorRecord | undefined;
  readonly #before: Internals | undefined;
  readonly #timers: Timers;
  readonly #started: Effect[] = [];

  constructor(setting: TurnSetting, record: ActorRecord | undefined) {
    this.#setting = setting;
    this.#definition = setting.catalog.machine(setting.address.machine);
    this.#record = record;
    this.#before = record && JSON.parse(record.internals);
    this.#timers = new Timers(setting.now, setting.newKey);
  }

  readonly post = (to: Address, event: AnyEventObject, input: unknown): void => {
    // All messages are due at 0, so that no change of the clock can reorder them.
    this.#start({
      key: this.#setting.newKey(),
      kind: "message",
      lane: "message",
      address: this.#setting.catalog.address(to),
      name: event?.type,
      event: eventToJson(event),
      input: toOptionalJson(input, "input"),
      dueAt: 0,
    });
  };

  run(stimulus: Applied): Turn {
    const tree = this.#wake(stimulus);
    const event = this.#apply(tree, stimulus);
    const { status, error, tags: tagSet } = tree.root.getSnapshot();
    if (status === "error") throw error;

    const steps = this.#collectSteps(tree);
    const timers = this.#collectTimers(tree);
    const { value, context, output, historyValue, order, children } = tree.persist();
    const tags = [...tagSet];
    const record: ActorRecord = {
      seq: (this.#record?.seq ?? 0) + 1,
      at: this.#setting.now,
      version: this.#definition.version,
      view: toJson({ value, context, tags, status, output }, "snapshot", isRef),
      internals: toJson({ historyValue, order, children, timers, steps }, "snapshot", isRef),
      labels: JSON.stringify([...statePaths(value).map(stateLabel), ...tags.map(tagLabel)]),
    };
    const awaited = new Set(awaitedKeys({ timers, steps }));
    const ended = this.#before ? awaitedKeys(this.#before).filter((key) => !awaited.has(key)) : [];
    const key = stimulus.kind === "event" ? stimulus.key : undefined;
    return { record, event, handled: tree.handled, key, started: this.#started, ended };
  }

  #wake(stimulus: Applied): ActorTree {
    const record = this.#record;
    const origin = record
      ? { snapshot: this.#snapshot(record) }
      : { input: fromOptionalJson("input" in stimulus ? stimulus.input : undefined) };
    const tree = new ActorTree(
      this.#definition.machine,
      origin,
      this.#timers,
      this.#setting.newKey,
    );
    if (record?.view.includes(refMarker) || record?.internals.includes(refMarker)) {
      tree.reviveContexts();
    }
    this.#timers.restore(tree, this.#before?.timers ?? []);
    tree.start();
    return tree;
  }

  #snapshot(record: ActorRecord): StoredSnapshot {
    const { value, context, status, output } = JSON.parse(record.view);
    const { historyValue, order, children } = this.#before as Internals;
    const stored = { value, context, status, output, historyValue, children };
    const { version, migrate } = this.#definition;
    if (record.version === version || !migrate) return { order, ...stored };
    const migrated = migrate(stored, record.version);
    if (typeof migrated !== "object" || migrated === null || migrated instanceof Promise) {
      throw new Error("migrate must return the snapshot, and must not be async.");
    }
    return { ...stored, ...migrated };
  }

  /** Returns the event for the log. */
  #apply(tree: ActorTree, stimulus: Applied): string {
    switch (stimulus.kind) {
      case "create":
        return JSON.stringify({ type: "xstate.init", input: fromOptionalJson(stimulus.input) });
      case "read":
        return JSON.stringify({ type: "xstate.migrate", from: this.#record?.version });
      case "event":
        tree.send(tree.root, JSON.parse(stimulus.event));
        return stimulus.event;
      case "timer": {
        const timer = this.#timers.take(stimulus.effect);
        const event = JSON.stringify(timer?.event);
        if (timer?.target) tree.send(timer.target, timer.event);
        return event;
      }
      case "result": {
        const step = tree.promises().find((ref) => ref.getSnapshot().step === stimulus.effect);
        const { failure: error } = stimulus;
        const output = fromOptionalJson(stimulus.output);
        const type = `xstate.${error ? "error" : "done"}.actor.${step?.id}`;
        const event = JSON.stringify({
          type,
          actorId: step?.id,
          step: step && this.#nameOf(step),
          output,
          error,
        });
        if (step) tree.settle(step, output, error);
        return event;
      }
    }
  }

  /** A promise that has no key yet is new. Its input moves from the snapshot to the effect. */
  #collectSteps(tree: ActorTree): string[] {
    const { address, now, newKey } = this.#setting;
    return tree.promises().map((ref) => {
      const snapshot = ref.getSnapshot();
      if (snapshot.step) return snapshot.step;
      const key = newKey();
      const name = this.#nameOf(ref);
      const input = toOptionalJson(snapshot.input, `The step ${name}'s input`);
      const lane = stepLane(address.machine, name);
      this.#start({ key, kind: "step", lane, address, name, input, dueAt: now });
      Object.assign(snapshot, { step: key, input: undefined });
      return key;
    });
  }

  #nameOf(step: Ref): string {
    return `${this.#definition.prefixes.get(parentLogic(step))}${step.src}`;
  }

  #collectTimers(tree: ActorTree): Timer[] {
    const timers = this.#timers.persist(tree);
    const known = new Set(this.#before?.timers.map((timer) => timer.key));
    const { address } = this.#setting;
    for (const { key, event, dueAt } of timers) {
      if (known.has(key)) continue;
      this.#start({ key, kind: "timer", lane: "timer", address, name: event.type, dueAt });
    }
    return timers;
  }

  #start(effect: Omit<Effect, "attempt" | "redeliveries">): void {
    checkName(effect.name, "An event's type");
    this.#started.push({ attempt: 1, redeliveries: 0, ...effect });
  }
}

export function awaitedKeys({ timers, steps }: Pick<Internals, "timers" | "steps">): string[] {
  return [...steps, ...timers.map((timer) => timer.key)];
}

function statePaths(value: StateValue | undefined): string[] {
  if (typeof value === "string") return [value];
  return Object.entries(value ?? {}).flatMap(([state, inner]) => [
    state,
    ...statePaths(inner).map((path) => `${state}.${path}`),
  ]);
}
