import { assertEvent, assign, enqueueActions, setup } from "xstate";
import { BerthError, sendToActor, step, turnTime } from "../../actors/index.ts";
import { failureOf } from "../narrowing.ts";
import type { Repository } from "../repository.ts";
import type { ResidentEvent, ResidentPolicy } from "../resident/context.ts";
import { type Application, decideAdmission, type Slots } from "./admission.ts";

export interface Apply extends Omit<Application, "resource" | "residents"> {
  type: "apply";
  repository: Repository;
  policy: ResidentPolicy;
}

export type RegistryEvent =
  | Apply
  | { type: "vacate"; resource: string }
  | { type: "configure"; watchdogIntervalMs: number }
  | { type: "inspect" };

export interface RegistryContext {
  slots: Slots;
  /** Counts the records that it has admitted. */
  revision: number;
  /** Who made room for the last of them. */
  evicted: string[];
  watchdogIntervalMs: number;
  /** What the watchdog last found amiss, and did about it. */
  inspection: { at: number; findings: string[] } | null;
}

export const registrySteps = { inspect: step<void, string[]>({ attempts: 1 }) };

const tell = (resource: string, event: ResidentEvent) =>
  sendToActor({ machine: "resident", id: resource }, event, { input: () => ({}) });

/**
 * Holds the cap on residents, and runs the watchdog. A record reaches its resident only from
 * here, in the commit that counts it, so no crash or race can pass the cap.
 */
export const registry = setup({
  types: {
    context: {} as RegistryContext,
    events: {} as RegistryEvent,
    input: {} as { watchdogIntervalMs: number },
  },
  actors: registrySteps,
  delays: { watchdogInterval: ({ context }) => context.watchdogIntervalMs },
  actions: {
    admitOrRefuse: enqueueActions(({ context, event, enqueue }) => {
      assertEvent(event, "apply");
      const { repository, policy } = event;
      const { resource, residents } = repository;
      const admission = decideAdmission(
        context.slots,
        { ...event, resource, residents },
        turnTime(),
      );
      if ("refusal" in admission) throw BerthError.from(admission.refusal);

      const { evicted } = admission;
      const revision = context.revision + 1;
      // An evicted repository stays registered, with no slot, until its threads are salvaged.
      const freed = Object.fromEntries(evicted.map((name) => [name, 0]));
      const slots = { ...context.slots, ...freed, [resource]: residents };
      enqueue.assign({ slots, revision, evicted });
      for (const name of evicted) enqueue(tell(name, { type: "evict" }));
      enqueue(tell(resource, { type: "register", repository, policy, revision }));
    }),
    vacate: enqueueActions(({ context, event, enqueue }) => {
      assertEvent(event, "vacate");
      const { [event.resource]: _, ...slots } = context.slots;
      enqueue.assign({ slots });
      enqueue(tell(event.resource, { type: "vacated" }));
    }),
    configure: assign(({ event }) => {
      assertEvent(event, "configure");
      return { watchdogIntervalMs: event.watchdogIntervalMs };
    }),
    recordFindings: assign((_, findings: string[]) => ({
      inspection: { at: turnTime(), findings },
    })),
  },
}).createMachine({
  id: "registry",
  context: ({ input }) => ({ ...input, slots: {}, revision: 0, evicted: [], inspection: null }),
  on: {
    apply: { actions: "admitOrRefuse" },
    vacate: { actions: "vacate" },
    configure: { target: ".waiting", actions: "configure" },
  },
  initial: "waiting",
  states: {
    waiting: { after: { watchdogInterval: "inspecting" }, on: { inspect: "inspecting" } },
    inspecting: {
      description: "The watchdog compares the records with the real processes, mounts and folders.",
      invoke: {
        src: "inspect",
        onDone: {
          target: "waiting",
          actions: { type: "recordFindings", params: ({ event }) => event.output },
        },
        onError: {
          target: "waiting",
          actions: { type: "recordFindings", params: ({ event }) => [failureOf(event).message] },
        },
      },
    },
  },
});
