import { absent } from "./context.ts";
import { serving } from "./serving.ts";
import { output, residentSetup } from "./setup.ts";
import { inputs } from "./steps.ts";

const giveUp = { target: "#registered.discarding", actions: "recordFailure" } as const;

/** A state that removes the snapshots, and goes on to `next` however that ends. */
const discardingBefore = (next: string, description: string) =>
  residentSetup.createStateConfig({
    description,
    tags: ["busy", "discarding"],
    entry: "dropSnapshots",
    invoke: { src: "discard", input: inputs.repository, onDone: next, onError: next },
    after: { stepDeadline: next },
  });

const onboarding = residentSetup.createStateConfig({
  description: "Makes the first snapshot.",
  tags: ["busy"],
  entry: ["beginCycle", "clearFailure"],
  after: { provisioningDeadline: { target: "discarding", actions: "recordTimeout" } },
  onDone: [{ guard: "hasSnapshot", target: "serving" }, { target: "discarding" }],
  initial: "fetching",
  states: {
    fetching: {
      description: "Mirrors the repository on the host, and detects its commands.",
      invoke: {
        src: "fetchHead",
        input: inputs.repository,
        onDone: { target: "building", actions: { type: "adoptPlan", params: output } },
        onError: giveUp,
      },
    },
    building: {
      invoke: {
        src: "snapshotBuild",
        input: inputs.build,
        onDone: { target: "ended", actions: { type: "adoptBuild", params: output } },
        onError: giveUp,
      },
    },
    ended: { type: "final" },
  },
});

const restoring = residentSetup.createStateConfig({
  description: "The snapshot is gone from disk, and comes back from its archive.",
  tags: ["busy", "restoring"],
  on: { register: { actions: "register" } },
  initial: "unpacking",
  states: {
    unpacking: {
      tags: ["unpacking"],
      invoke: {
        src: "restoreSnapshot",
        input: inputs.served,
        onDone: { target: "#registered.serving", actions: ["clearFailure", "wantRefresh"] },
        onError: [
          { guard: "isArchiveUseless", ...giveUp },
          { target: "waiting", actions: ["recordFailure", "countFailures"] },
        ],
      },
    },
    waiting: {
      always: { guard: "mustGoDown", target: "#registered.discarding" },
      after: { retryDelay: "unpacking" },
    },
  },
});

const down = residentSetup.createStateConfig({
  description: "Only the record, its reason and the threads' workspaces are left.",
  tags: ["down"],
  always: { guard: "isCold", target: "cold" },
  on: {
    refresh: { guard: "mayRebuildItself", target: "rebuilding", actions: "spendRebuild" },
    configure: { target: "down", reenter: true, actions: "configure" },
  },
  after: {
    nextRebuild: { guard: "mayRebuildItself", target: "rebuilding", actions: "spendRebuild" },
  },
});

const registered = residentSetup.createStateConfig({
  id: "registered",
  tags: ["registered"],
  on: {
    refresh: { actions: "wantRefresh" },
    // A new record may be the cure. The states that have a snapshot keep it instead.
    register: { target: ".rebuilding", actions: ["register", "renewRebuilds"] },
    rebuild: { target: ".rebuilding", actions: "renewRebuilds" },
    forceDown: { target: ".discarding", actions: "recordForcedFailure" },
    offboard: { target: "leaving", actions: "beginDeparture" },
    reset: { target: "leaving", actions: "beginDeparture" },
    evict: { target: "leaving", actions: ["giveUpSlots", "beginDeparture"] },
  },
  initial: "starting",
  states: {
    starting: {
      always: [
        { guard: "hasSnapshot", target: "serving" },
        { guard: "isCold", target: "cold" },
        { target: "onboarding" },
      ],
    },
    cold: {
      tags: ["cold"],
      description: "Has no resident. It is built when a thread or an op asks for it.",
      on: {
        demand: { target: "onboarding", actions: "noteUse" },
        register: { target: "starting", actions: "register" },
      },
    },
    onboarding,
    serving,
    restoring,
    down,
    discarding: discardingBefore("down", "Removes what cannot serve."),
    cooling: discardingBefore("starting", "Removes the snapshot of a cold repository, once idle."),
    rebuilding: {
      ...discardingBefore("starting", "Removes all that was built, so that nothing is used again."),
      exit: ["newEdition", "clearFailure"],
    },
  },
});

const stay = { target: "#registered", actions: "recordDepartureFailure" } as const;

const leaving = residentSetup.createStateConfig({
  tags: ["registered", "busy", "leaving"],
  // The registry has already given its slots away.
  on: { evict: { actions: "giveUpSlots" } },
  initial: "releasing",
  states: {
    releasing: {
      description: "Detaches every thread. If one's work cannot be salvaged, the resident stays.",
      invoke: {
        src: "releaseThreads",
        input: inputs.leaving,
        onDone: { target: "removing", actions: { type: "recordReleased", params: output } },
        onError: stay,
      },
    },
    removing: {
      description: "Removes the spares, the snapshots, their archives and the mirror.",
      entry: "dropSnapshots",
      invoke: {
        src: "removeFiles",
        input: inputs.leaving,
        onDone: [
          { guard: "isReset", target: "#registered", actions: ["newEdition", "renewRebuilds"] },
          { target: "vacating" },
        ],
        onError: stay,
      },
      after: { stepDeadline: stay },
    },
    vacating: {
      description: "Waits until the registry has freed its slots.",
      entry: "vacate",
      on: { vacated: { target: "#resident.absent", actions: "forget" } },
    },
  },
});

/** Keeps a repository warm: builds it, refreshes it and heals it. Its actor's id is the resource. */
export const resident = residentSetup.createMachine({
  id: "resident",
  context: absent,
  on: {
    register: { actions: "register" },
    configure: { actions: "configure" },
    used: { actions: "noteUse" },
  },
  initial: "absent",
  states: {
    absent: {
      description: "Not onboarded. Nothing of it is on disk but salvaged work.",
      on: { register: { target: "registered", actions: "register" } },
    },
    registered,
    leaving,
  },
});
