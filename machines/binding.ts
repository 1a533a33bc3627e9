import { bindingSetup, inputs } from "./binding-setup.ts";
import { unbound } from "./decide-attach.ts";

const onAttach = { target: "deciding", actions: "beginCall" } as const;
const discard = { target: "#binding.discarding", actions: "recordFailure" } as const;
const stayAttached = { target: "#binding.attached", actions: "recordFailure" } as const;

/**
 * A thread's tie to a resident, a ref and a workspace. It takes one attach or detach at a time,
 * and leaves the result in `outcome` when it has settled.
 *
 * A workspace that a thread has used is removed only by way of `salvaging`.
 */
export const binding = bindingSetup.createMachine({
  id: "binding",
  context: ({ input }) => ({
    ...input,
    ...unbound,
    call: null,
    outcome: {},
    salvaged: null,
  }),
  on: { fence: { actions: "raiseFence" } },
  initial: "detached",
  states: {
    detached: {
      description: "Has no workspace. It remembers the thread's ref and fence.",
      tags: ["settled"],
      entry: "endCall",
      on: { attach: onAttach },
    },

    attached: {
      description: "Commands and file calls go straight to the workspace.",
      tags: ["settled", "holding"],
      entry: "endCall",
      on: {
        attach: onAttach,
        detach: { target: "salvaging", actions: "beginCall" },
      },
    },

    deciding: {
      description: "Chooses what an attach does with the workspace that is there.",
      always: [
        { guard: "isRefused", target: "refusing" },
        { guard: "isReuse", target: "attached", actions: "bind" },
        { guard: "isKept", target: "updating" },
        { guard: "hasWorkspace", target: "salvaging" },
        { target: "creating" },
      ],
    },

    refusing: {
      entry: "refuseAttach",
      always: [{ guard: "hasWorkspace", target: "attached" }, { target: "detached" }],
    },

    creating: {
      description: "Makes a new workspace. The thread cannot use it yet, so it holds no work.",
      tags: ["holding"],
      entry: "nameWorkspace",
      on: { interrupt: { target: "discarding", actions: "recordInterruption" } },
      onDone: { target: "attached", actions: "bind" },
      initial: "claiming",
      states: {
        claiming: {
          description: "Takes a spare sandbox, or boots one.",
          invoke: {
            src: "claimLayer",
            input: inputs.workspace,
            onDone: [{ guard: "isAtTarget", target: "checkedOut" }, { target: "checkingOut" }],
            onError: discard,
          },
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
    },

    updating: {
      description: "Keeps the workspace and its work, whatever fails.",
      tags: ["holding"],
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
            onError: stayAttached,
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
            onError: stayAttached,
          },
          on: { interrupt: { target: "#binding.attached", actions: "recordInterruption" } },
        },
        ready: { type: "final" },
      },
    },

    salvaging: {
      description: "Saves the work that the workspace holds. If that fails, the workspace stays.",
      tags: ["holding"],
      invoke: {
        src: "salvage",
        input: inputs.release,
        onDone: {
          target: "removing",
          actions: { type: "recordSalvage", params: ({ event }) => event.output },
        },
        onError: stayAttached,
      },
    },

    removing: {
      description: "Removes the salvaged workspace.",
      tags: ["holding"],
      exit: "dropWorkspace",
      invoke: {
        src: "removeLayer",
        input: inputs.workspace,
        onDone: [{ guard: "isAttach", target: "creating" }, { target: "detached" }],
        onError: { target: "detached", actions: "recordFailure" },
      },
    },

    discarding: {
      description: "Removes a workspace that could not be made ready.",
      tags: ["holding"],
      exit: "dropWorkspace",
      invoke: {
        src: "removeLayer",
        input: inputs.workspace,
        onDone: "detached",
        onError: "detached",
      },
    },
  },
});
