import { assign, setup } from "xstate";
import type { Failure } from "../actors/error.ts";
import { step } from "../actors/index.ts";
import { failureOf, present } from "./narrowing.ts";
import { type Plan, type Repository, type Snapshot, untimed } from "./repository.ts";

export interface BuildOrder {
  repository: Repository;
  plan: Plan;
  /** The snapshot that serves. The next one shares what it can of its trees. */
  current: Snapshot | null;
}

export interface Build extends BuildOrder {
  /** The sealed trees that are ready to build on, topmost first. */
  lowers: string[];
  isBaseAll: boolean;
}

export interface Base {
  name: string;
  /** It is at the commit, and there is nothing to install or build. */
  isAll: boolean;
}

export type BuildOutcome = { snapshot: Snapshot } | { failure: Failure };

export interface BuildContext extends Build {
  restarts: number;
  outcome: BuildOutcome | null;
}

/** A build whose sandbox keeps dying is probably what kills it. */
const maxRestarts = 3;

export const buildSteps = {
  prepareBase: step<Build, Base>(untimed),
  prepareDependencies: step<Build, string[]>(untimed),
  checkOutCommit: step<Build, void>(untimed),
  runBuild: step<Build, void>(untimed),
  sealBuild: step<Build, Snapshot>(),
};

function buildOf({ context }: { context: BuildContext }): Build {
  const { repository, plan, current, lowers, isBaseAll } = context;
  return { repository, plan, current, lowers, isBaseAll };
}

const onError = [
  { guard: "canRestart", target: "restarting" },
  { target: "ended", actions: "recordFailure" },
] as const;

/**
 * Makes one snapshot, beside the one that serves. Its parent holds the deadline, and prunes what a
 * failed or cancelled build leaves.
 */
export const snapshotBuild = setup({
  types: { context: {} as BuildContext, input: {} as BuildOrder, output: {} as BuildOutcome },
  actors: buildSteps,
  guards: {
    isBaseAll: ({ context }) => context.isBaseAll,
    canRestart: ({ context, event }) =>
      failureOf(event).code === "exec-lost" && context.restarts < maxRestarts,
  },
  actions: {
    startOver: assign({ lowers: [], restarts: ({ context }) => context.restarts + 1 }),
    adoptBase: assign((_, { name, isAll }: Base) => ({ lowers: [name], isBaseAll: isAll })),
    adoptLowers: assign((_, lowers: string[]) => ({ lowers })),
    recordSnapshot: assign((_, snapshot: Snapshot) => ({ outcome: { snapshot } })),
    recordFailure: assign({ outcome: ({ event }) => ({ failure: failureOf(event) }) }),
  },
}).createMachine({
  id: "snapshotBuild",
  context: ({ input }) => ({ ...input, lowers: [], isBaseAll: false, restarts: 0, outcome: null }),
  output: ({ context }) => present(context.outcome),
  initial: "cloning",
  states: {
    cloning: {
      description: "Keeps the clean checkout of an earlier commit if it is near, or makes one.",
      invoke: {
        src: "prepareBase",
        input: buildOf,
        onDone: {
          target: "cloned",
          actions: { type: "adoptBase", params: ({ event }) => event.output },
        },
        onError,
      },
    },
    cloned: { always: [{ guard: "isBaseAll", target: "sealing" }, { target: "installing" }] },
    installing: {
      description: "Finds the commit's dependency set, or installs it.",
      invoke: {
        src: "prepareDependencies",
        input: buildOf,
        onDone: {
          target: "checkingOut",
          actions: { type: "adoptLowers", params: ({ event }) => event.output },
        },
        onError,
      },
    },
    checkingOut: {
      description: "Brings a new, empty layer over those trees to the commit.",
      invoke: { src: "checkOutCommit", input: buildOf, onDone: "building", onError },
    },
    building: {
      description: "Runs the repository's own install scripts and its build command there.",
      invoke: { src: "runBuild", input: buildOf, onDone: "sealing", onError },
    },
    sealing: {
      description: "Notes what the build made, and seals the layer as the topmost tree.",
      invoke: {
        src: "sealBuild",
        input: buildOf,
        onDone: {
          target: "ended",
          actions: { type: "recordSnapshot", params: ({ event }) => event.output },
        },
        onError,
      },
    },
    restarting: {
      description: "The sandbox was lost. What is sealed already is found again.",
      entry: "startOver",
      always: "cloning",
    },
    ended: { type: "final" },
  },
});
