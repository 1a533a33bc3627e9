import type { AnyActorLogic, AnyStateMachine, AnyStateNode } from "xstate";
import type { Address, Machines, VersionedMachine } from "./api.ts";
import { BerthError } from "./error.ts";
import { checkCount, checkName } from "./input.ts";
import { defaultStepPolicy, type StepPolicy } from "./step.ts";
import { kindOf, promiseCreator, spawnedBy, unnamedChild } from "./turn/xstate.ts";

export interface StepDefinition {
  machine: string;
  /** Its `src`, after those of the child machines that lead to it: `payment/charge`. */
  name: string;
  src: string;
  policy: Required<StepPolicy>;
  /** Set for plain promise logic, which is its own handler. */
  creator?: (args: object) => Promise<unknown>;
}

export interface MachineDefinition extends VersionedMachine {
  /** What goes before the `src` of a step, by the machine that invokes it. */
  prefixes: Map<AnyActorLogic | undefined, string>;
}

export const stepLane = (machine: string, name: string): string => `step:${machine}/${name}`;

/** The registered machines and their steps. It refuses what cannot be durable. */
export class Catalog {
  readonly machines = new Map<string, MachineDefinition>();
  /** By lane. */
  readonly steps = new Map<string, StepDefinition>();

  constructor(machines: Machines) {
    for (const [name, entry] of Object.entries(machines)) {
      checkName(name, "A machine's name");
      const versioned = entry && "machine" in entry ? entry : { machine: entry, version: 1 };
      if (!versioned.machine || kindOf(versioned.machine) !== "machine") {
        throw new BerthError(
          "invalid-machine",
          `"${name}" is not a machine, or comes from another copy of xstate. Export a machine or { machine, version, migrate }.`,
        );
      }
      checkCount(versioned.version, `The version of "${name}"`, 1, Number.MAX_SAFE_INTEGER);
      this.machines.set(name, { ...versioned, prefixes: new Map() });
      this.#visit(name, versioned.machine, "");
    }
  }

  machine(name: string): MachineDefinition {
    const definition = this.machines.get(name);
    if (definition) return definition;
    const known = [...this.machines.keys()].join(", ");
    throw new BerthError("unknown-machine", `There is no machine "${name}". Use one of: ${known}.`);
  }

  /** A copy of the address, since callers often pass a whole view. */
  address({ machine, id }: Address): Address {
    this.machine(machine);
    checkName(id, "An actor's id");
    return { machine, id };
  }

  #visit(top: string, machine: AnyStateMachine, prefix: string): void {
    const { prefixes } = this.machine(top);
    if (prefixes.has(machine)) return;
    prefixes.set(machine, prefix);
    for (const [src, logic] of childLogic(top, machine)) {
      const name = prefix + src;
      const kind = logic && kindOf(logic);
      if (!kind) {
        throw new BerthError(
          "invalid-machine",
          `"${top}" uses the actor "${name}", which has no logic. Add it to setup({ actors }).`,
        );
      }
      if (kind === "process") {
        throw new BerthError(
          "not-durable",
          `"${name}" in "${top}" is a callback or an observable, which cannot survive a restart. Use a step, and send events to the actor from outside.`,
        );
      }
      if (kind === "machine") this.#visit(top, logic as AnyStateMachine, `${name}/`);
      if (kind !== "promise") continue;
      const declared = (logic as { stepPolicy?: StepPolicy }).stepPolicy;
      const policy = resolvePolicy(declared ?? {}, name);
      const creator = declared ? undefined : promiseCreator(logic);
      this.steps.set(stepLane(top, name), { machine: top, name, src, policy, creator });
    }
  }
}

/** All the logic that a machine can start, by `src`. */
function childLogic(top: string, machine: AnyStateMachine): Map<string, AnyActorLogic | undefined> {
  const named = machine.implementations.actors as Record<string, AnyActorLogic>;
  const found = new Map<string, AnyActorLogic | undefined>(Object.entries(named));
  const addSpawned = (actions: unknown[], place: string): void => {
    for (const src of actions.map(spawnedBy)) {
      if (typeof src === "string") found.set(src, named[src]);
      else if (src) throw unnamedChild(`A child in ${place} of "${top}"`);
    }
  };
  const visit = (node: AnyStateNode): void => {
    const configs = [node.config.invoke ?? []].flat();
    node.invoke.forEach(({ src }, index) => {
      const given = configs[index]?.src;
      found.set(src as string, typeof given === "string" ? named[given] : given);
    });
    const transitions = [...node.transitions.values(), node.always ?? []].flat();
    const actions = [...node.entry, ...node.exit, ...transitions.flatMap((each) => each.actions)];
    addSpawned(actions, `the state "${node.id}"`);
    Object.values(node.states).forEach(visit);
  };
  addSpawned(Object.values(machine.implementations.actions), "the actions");
  visit(machine.root);
  return found;
}

function resolvePolicy(given: StepPolicy, name: string): Required<StepPolicy> {
  const field = (key: keyof StepPolicy, least: number): number =>
    checkCount(given[key] ?? defaultStepPolicy[key], `${key} of "${name}"`, least, 2 ** 31 - 1);
  return {
    attempts: field("attempts", 1),
    backoffMs: field("backoffMs", 0),
    timeoutMs: field("timeoutMs", 1),
    concurrency: field("concurrency", 1),
  };
}
