import { raise } from "xstate";
import { output, residentSetup } from "./setup.ts";
import { inputs } from "./steps.ts";

const onFailure = { target: "#cycle.tidying", actions: "recordFailure" } as const;

const refreshing = residentSetup.createStateConfig({
  description: "Builds the next snapshot while the last one keeps serving.",
  tags: ["cycling", "refreshing"],
  entry: "beginCycle",
  after: { provisioningDeadline: { target: "tidying", actions: "recordTimeout" } },
  initial: "checking",
  states: {
    checking: {
      description: "Looks whether the served snapshot is still on disk.",
      tags: ["fetching"],
      invoke: {
        src: "checkSnapshot",
        input: inputs.served,
        onDone: [
          { guard: { type: "isWhole", params: output }, target: "fetching" },
          { target: "#registered.restoring" },
        ],
        onError: onFailure,
      },
    },
    fetching: {
      description: "Brings the mirror up to date, and reads how its head is built.",
      tags: ["fetching"],
      exit: raise({ type: "fetched" }),
      invoke: {
        src: "fetchHead",
        input: inputs.repository,
        onDone: [
          {
            guard: { type: "isServed", params: output },
            target: "#cycle.tidying",
            actions: "clearFailure",
          },
          { guard: { type: "isKnownBroken", params: output }, target: "#cycle.resting" },
          { target: "building", actions: { type: "adoptPlan", params: output } },
        ],
        onError: onFailure,
      },
    },
    building: {
      invoke: {
        src: "snapshotBuild",
        input: inputs.build,
        onDone: {
          target: "#cycle.tidying",
          actions: { type: "adoptBuild", params: output },
        },
        onError: onFailure,
      },
    },
  },
});

const resting = residentSetup.createStateConfig({
  description:
    "Waits for the next cycle, which comes later if it is idle or its head stays broken.",
  always: { guard: "isRefreshWanted", target: "refreshing" },
  after: {
    nextCycle: [{ guard: "isCold", target: "#registered.cooling" }, { target: "refreshing" }],
  },
  on: {
    // Entering again sets the timer anew.
    used: [
      { guard: "isStale", target: "refreshing", actions: "noteUse" },
      { target: "resting", reenter: true, actions: "noteUse" },
    ],
    configure: { target: "resting", reenter: true, actions: "configure" },
  },
  initial: "warm",
  states: {
    warm: {
      description: "Serves the head of its branch, as last seen.",
      always: { guard: "hasFailed", target: "degraded" },
    },
    degraded: { description: "The last cycle failed. The snapshot before it still serves." },
  },
});

const cycle = residentSetup.createStateConfig({
  id: "cycle",
  on: {
    register: { actions: ["register", "wantRefresh"] },
    recreate: ".recreating",
  },
  initial: "tidying",
  states: {
    resting,
    refreshing,
    tidying: {
      description: "Boots spares on the served snapshot, and removes what nothing needs any more.",
      tags: ["cycling"],
      invoke: {
        src: "tidy",
        input: inputs.kept,
        onDone: "judging",
        onError: { target: "judging", actions: "recordFailure" },
      },
      after: { stepDeadline: { target: "judging", actions: "recordStall" } },
    },
    judging: {
      description: "Failures of Berth's own steps climb a ladder: retry, recreate, down.",
      entry: "countFailures",
      always: [
        { guard: "mustGoDown", target: "#registered.discarding" },
        { guard: "mustRecreate", target: "recreating" },
        { target: "resting" },
      ],
    },
    recreating: {
      description: "Throws away the spares and all that was left running, then tries again.",
      tags: ["cycling"],
      invoke: { src: "recreate", input: inputs.kept, onDone: "refreshing", onError: onFailure },
      after: { stepDeadline: { target: "tidying", actions: "recordStall" } },
    },
  },
});

const archive = residentSetup.createStateConfig({
  initial: "writing",
  states: {
    writing: {
      description: "Archives the served snapshot. Neither threads nor the next cycle wait for it.",
      tags: ["archiving"],
      entry: "beginArchive",
      invoke: {
        src: "archiveSnapshot",
        input: inputs.served,
        onDone: { target: "written", actions: "clearArchiveFailure" },
        onError: { target: "failed", actions: "recordArchiveFailure" },
      },
    },
    written: {
      description: "Each cycle writes again what has gone missing of the archive.",
      always: { guard: "isUnarchived", target: "writing" },
      on: { fetched: "writing" },
    },
    failed: { after: { refreshInterval: "writing" }, on: { fetched: "writing" } },
  },
});

const threads = residentSetup.createStateConfig({
  initial: "waiting",
  states: {
    waiting: { on: { fetched: "reclaiming" } },
    reclaiming: {
      description: "Releases the threads whose branch is merged or deleted.",
      invoke: {
        src: "reclaimThreads",
        input: inputs.repository,
        onDone: "waiting",
        onError: "waiting",
      },
    },
  },
});

export const serving = residentSetup.createStateConfig({
  description: "Threads attach to its snapshot.",
  tags: ["serving"],
  type: "parallel",
  on: { lost: "restoring" },
  states: { cycle, archive, threads },
});
