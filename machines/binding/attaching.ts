import { bindingSetup } from "./setup.ts";
import { inputs } from "./steps.ts";

const discard = { target: "#binding.discarding", actions: "recordFailure" } as const;
const stayAttached = { target: "#binding.attached", actions: "recordFailure" } as const;

export const creating = bindingSetup.createStateConfig({
  description: "Makes a workspace ready. The thread cannot use it yet, so it holds no work.",
  tags: ["holding"],
  on: { interrupt: { target: "discarding", actions: "recordInterruption" } },
  after: { attachDeadline: { target: "discarding", actions: "recordTimeout" } },
  onDone: { target: "attached", actions: "bind" },
  initial: "claiming",
  states: {
    claiming: {
      description: "Takes a spare sandbox, or boots one.",
      entry: "nameWorkspace",
      invoke: { src: "claimLayer", input: inputs.workspace, onDone: "claimed", onError: discard },
    },
    forking: {
      description: "Takes over a copy of another thread's files, and boots on it.",
      invoke: { src: "adoptCopy", input: inputs.adopt, onDone: "ready", onError: discard },
    },
    renewing: {
      description: "Puts a clean workspace on the newer snapshot. Its home and /tmp stay.",
      entry: "adoptSnapshot",
      invoke: { src: "emptyLayer", input: inputs.workspace, onDone: "claimed", onError: discard },
    },
    claimed: {
      always: [{ guard: "isAtTarget", target: "checkedOut" }, { target: "checkingOut" }],
    },
    checkingOut: {
      description: "Brings in the commits that the snapshot lacks.",
      invoke: {
        src: "checkOut",
        input: inputs.move,
        onDone: {
          target: "checkedOut",
          actions: { type: "recordMove", params: ({ event }) => event.output },
        },
        onError: discard,
      },
    },
    checkedOut: {
      always: [{ guard: "isInstalled", target: "installed" }, { target: "installing" }],
    },
    installing: {
      description: "This commit has other dependencies than the snapshot.",
      invoke: {
        src: "install",
        input: inputs.workspace,
        onDone: {
          target: "installed",
          actions: { type: "recordInstall", params: ({ event }) => event.output },
        },
        // Nothing may stand between a thread and its salvaged work.
        onError: [
          { guard: "isRestore", target: "installed", actions: "recordInstallFailure" },
          { guard: "isCold", target: "installed", actions: "recordInstallFailure" },
          discard,
        ],
      },
    },
    installed: {
      always: [{ guard: "isRestore", target: "restoring" }, { target: "ready" }],
    },
    restoring: {
      description: "Unpacks salvaged work.",
      invoke: { src: "restore", input: inputs.restore, onDone: "ready", onError: discard },
    },
    ready: { type: "final" },
  },
});

export const updating = bindingSetup.createStateConfig({
  description: "Keeps the workspace and its work, whatever fails.",
  tags: ["holding"],
  after: { attachDeadline: { target: "attached", actions: "recordTimeout" } },
  onDone: { target: "attached", actions: "bind" },
  initial: "comparing",
  states: {
    comparing: {
      always: [{ guard: "isAtTarget", target: "checkedOut" }, { target: "advancing" }],
    },
    advancing: {
      description: "Brings a clean workspace to its ref's tip, and leaves any other alone.",
      invoke: {
        src: "advance",
        input: inputs.move,
        onDone: {
          target: "checkedOut",
          actions: { type: "recordMove", params: ({ event }) => event.output },
        },
        // A tip that cannot be had is no reason to keep a thread from the workspace that it has.
        onError: [
          { guard: "isTipsFault", target: "checkedOut", actions: "recordAdvanceFailure" },
          stayAttached,
        ],
      },
    },
    checkedOut: {
      always: [{ guard: "isInstalled", target: "ready" }, { target: "installing" }],
    },
    installing: {
      description: "The new tip has other dependencies.",
      entry: "forgetInstall",
      invoke: {
        src: "install",
        input: inputs.workspace,
        onDone: {
          target: "ready",
          actions: { type: "recordInstall", params: ({ event }) => event.output },
        },
        onError: [
          { guard: "isCold", target: "ready", actions: "recordInstallFailure" },
          stayAttached,
        ],
      },
      on: { interrupt: { target: "#binding.attached", actions: "recordInterruption" } },
    },
    ready: { type: "final" },
  },
});
