import { assertEvent, assign, setup } from "xstate";
import type { Failure } from "../actors/error.ts";
import { step } from "../actors/index.ts";
import { failureOf, present } from "./narrowing.ts";
import { type Recipe, type Repository, type Snapshot, type Tip, untimed } from "./repository.ts";

/** A snapshot in the making. */
export interface Build {
  repository: Repository;
  plan: Tip & Recipe;
}

export interface ReleasedThread {
  threadKey: string;
  salvaged?: string;
}

export interface ResidentContext {
  repository: Repository | null;
  plan: (Tip & Recipe) | null;
  snapshot: Snapshot | null;
  /** Why it is down, or why the last offboard stopped. */
  failure: Failure | null;
  restarts: number;
  /** What the last offboard released. */
  released: ReleasedThread[];
}

type ResidentEvent = { type: "onboard"; repository: Repository } | { type: "offboard" };

/** A build whose sandbox keeps dying is probably what kills it. */
const maxRestarts = 3;

const empty: ResidentContext = {
  repository: null,
  plan: null,
  snapshot: null,
  failure: null,
  restarts: 0,
  released: [],
};

const repositoryOf = ({ context }: { context: ResidentContext }): Repository =>
  present(context.repository);

const buildOf = ({ context }: { context: ResidentContext }): Build => ({
  repository: present(context.repository),
  plan: present(context.plan),
});

const onBuildError = [
  { guard: "canRestartBuild", target: "checkingOut", actions: "countRestart" },
  { target: "#resident.discarding", actions: "recordFailure" },
] as const;

export const residentSteps = {
  cloneMirror: step<Repository, Tip & Recipe>(untimed),
  checkOut: step<Build, void>(),
  install: step<Build, void>(untimed),
  build: step<Build, void>(untimed),
  sealSnapshot: step<Build, Snapshot>(),
  releaseThreads: step<Repository, ReleasedThread[]>(untimed),
  removeFiles: step<Repository, void>(),
};

/** One warm copy of a repository. Its actor's id is the resource. */
export const resident = setup({
  types: { context: {} as ResidentContext, events: {} as ResidentEvent },
  actors: residentSteps,
  guards: {
    canRestartBuild: ({ context, event }) =>
      failureOf(event).code === "exec-lost" && context.restarts < maxRestarts,
  },
  delays: {
    provisioningDeadline: ({ context }) => present(context.repository).provisioningTimeoutMs,
  },
  actions: {
    register: assign(({ event }) => {
      assertEvent(event, "onboard");
      return { ...empty, repository: event.repository };
    }),
    adoptPlan: assign((_, plan: Tip & Recipe) => ({ plan })),
    adoptSnapshot: assign((_, snapshot: Snapshot) => ({ snapshot, plan: null })),
    countRestart: assign({ restarts: ({ context }) => context.restarts + 1 }),
    recordFailure: assign({ failure: ({ event }) => failureOf(event) }),
    recordTimeout: assign(({ context }) => {
      const seconds = present(context.repository).provisioningTimeoutMs / 1000;
      const message =
        `Clone, install and build took more than ${seconds} s. ` +
        "Onboard again with a larger provisioningTimeoutMs.";
      return { failure: { code: "provisioning-timeout", message } };
    }),
    clearFailure: assign({ failure: null, released: [] }),
    recordReleased: assign((_, released: ReleasedThread[]) => ({ released })),
    dropSnapshot: assign({ snapshot: null, plan: null }),
    forget: assign(({ context }) => ({ ...empty, released: context.released })),
  },
}).createMachine({
  id: "resident",
  context: empty,
  initial: "absent",
  states: {
    absent: {
      description: "Not onboarded. Nothing of it is on disk but salvaged work.",
      on: { onboard: { target: "onboarding", actions: "register" } },
    },

    onboarding: {
      description: "Makes the first snapshot.",
      tags: ["registered", "busy"],
      after: { provisioningDeadline: { target: "discarding", actions: "recordTimeout" } },
      on: { offboard: "removing" },
      initial: "cloning",
      states: {
        cloning: {
          description: "Mirrors the repository on the host, and detects its commands.",
          invoke: {
            src: "cloneMirror",
            input: repositoryOf,
            onDone: {
              target: "checkingOut",
              actions: { type: "adoptPlan", params: ({ event }) => event.output },
            },
            onError: { target: "#resident.discarding", actions: "recordFailure" },
          },
        },
        checkingOut: {
          description: "Checks the default branch out in a new, empty sandbox.",
          invoke: {
            src: "checkOut",
            input: buildOf,
            onDone: "installing",
            onError: [{ ...onBuildError[0], reenter: true }, onBuildError[1]],
          },
        },
        installing: {
          description: "Runs the install command in that sandbox.",
          invoke: { src: "install", input: buildOf, onDone: "building", onError: onBuildError },
        },
        building: {
          description: "Runs the build command in that sandbox.",
          invoke: { src: "build", input: buildOf, onDone: "sealing", onError: onBuildError },
        },
        sealing: {
          description: "Turns the checkout into a snapshot, and boots spares on it.",
          invoke: {
            src: "sealSnapshot",
            input: buildOf,
            onDone: {
              target: "#resident.warm",
              actions: { type: "adoptSnapshot", params: ({ event }) => event.output },
            },
            onError: onBuildError,
          },
        },
      },
    },

    warm: {
      description: "Threads attach to its snapshot.",
      tags: ["registered", "serving"],
      on: { offboard: { target: "releasing", actions: "clearFailure" } },
    },

    discarding: {
      description: "Removes what a failed onboard made.",
      tags: ["registered", "busy"],
      invoke: { src: "removeFiles", input: repositoryOf, onDone: "down", onError: "down" },
    },

    down: {
      description: "Only the record and its reason are left. It can be onboarded again.",
      tags: ["registered"],
      entry: "dropSnapshot",
      on: {
        onboard: { target: "onboarding", actions: "register" },
        offboard: { target: "removing", actions: "clearFailure" },
      },
    },

    releasing: {
      description: "Detaches every thread. If one's work cannot be salvaged, the resident stays.",
      tags: ["registered", "busy", "leaving"],
      invoke: {
        src: "releaseThreads",
        input: repositoryOf,
        onDone: {
          target: "removing",
          actions: { type: "recordReleased", params: ({ event }) => event.output },
        },
        onError: { target: "warm", actions: "recordFailure" },
      },
    },

    removing: {
      description: "Removes the spares, the snapshot and the mirror.",
      tags: ["registered", "busy", "leaving"],
      invoke: {
        src: "removeFiles",
        input: repositoryOf,
        onDone: { target: "absent", actions: "forget" },
        onError: { target: "down", actions: "recordFailure" },
      },
    },
  },
});
