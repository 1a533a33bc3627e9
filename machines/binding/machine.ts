import { attached, onAttach } from "./attached.ts";
import { creating, updating } from "./attaching.ts";
import { checkpointing } from "./checkpointing.ts";
import { newBinding } from "./context.ts";
import { bindingSetup } from "./setup.ts";
import { inputs } from "./steps.ts";

/**
 * A thread's tie to a resident, a ref and a workspace. It takes one attach, detach, eviction or
 * call on its checkpoints at a time, and leaves the result in `outcome` when it has settled.
 *
 * A workspace that a thread has had is removed only by way of `releasing`.
 */
export const binding = bindingSetup.createMachine({
  id: "binding",
  context: ({ input }) => newBinding(input),
  on: { fence: { actions: "raiseFence" }, branches: { actions: "noteBranches" } },
  initial: "unbound",
  states: {
    unbound: {
      description: "Never attached, or purged. It remembers only the thread's fence.",
      tags: ["settled", "unlisted"],
      on: { attach: onAttach },
    },

    detached: {
      description: "Has no workspace. It remembers the thread's ref, and where its work went.",
      tags: ["settled"],
      entry: "endCall",
      on: {
        attach: onAttach,
        detach: { actions: "endRun" },
        purge: { target: "unbound", actions: "forgetThread" },
      },
    },

    attached,

    deciding: {
      description: "Chooses what an attach does with the workspace that is there.",
      always: [
        { guard: "isFork", target: "creating.forking", actions: "nameFork" },
        { guard: "isRefused", target: "refusing" },
        { guard: "isReuse", target: "attached", actions: "bind" },
        { guard: "hasNewerSnapshot", target: "releasing" },
        { guard: "isKept", target: "updating" },
        { guard: "hasWorkspace", target: "releasing" },
        { target: "creating" },
      ],
    },

    refusing: {
      entry: "refuseAttach",
      always: [{ guard: "hasWorkspace", target: "attached" }, { target: "detached" }],
    },

    creating,
    updating,
    checkpointing,

    releasing: {
      description: "Decides whether the workspace may go, and saves the work that it holds.",
      tags: ["holding"],
      initial: "inspecting",
      states: {
        inspecting: {
          description: "Looks at what runs in it, and at when it was last used.",
          invoke: {
            src: "inspect",
            input: inputs.inspect,
            onDone: {
              target: "judging",
              actions: [
                { type: "takeNews", params: ({ event }) => event.output },
                { type: "recordSighting", params: ({ event }) => event.output },
              ],
            },
            onError: { target: "keeping", actions: "recordFailure" },
          },
        },
        judging: {
          description: "A live or uncertain owner keeps it.",
          always: [
            { guard: "mustKeep", target: "keeping", actions: "recordVerdict" },
            { guard: "isLost", target: "salvaged" },
            { target: "salvaging" },
          ],
        },
        salvaging: {
          description: "Ends its processes and saves its work. If that fails, it stays.",
          invoke: {
            src: "salvage",
            input: inputs.release,
            onDone: [
              { guard: "isRenewal", target: "#binding.creating.renewing" },
              {
                target: "salvaged",
                actions: { type: "recordSalvage", params: ({ event }) => event.output },
              },
            ],
            onError: { target: "keeping", actions: "recordFailure" },
          },
        },
        salvaged: {
          always: [
            { guard: "hasCheckpoints", target: "salvagingCheckpoints" },
            { target: "#binding.removing" },
          ],
        },
        salvagingCheckpoints: {
          description: "Saves the work in each checkpoint. If one fails, everything stays.",
          invoke: {
            src: "salvageCheckpoints",
            input: inputs.checkpoints,
            onDone: {
              target: "removingCheckpoints",
              actions: { type: "recordSavedCheckpoints", params: ({ event }) => event.output },
            },
            onError: { target: "keeping", actions: "recordFailure" },
          },
        },
        removingCheckpoints: {
          exit: "forgetCheckpoints",
          invoke: {
            src: "removeCheckpoints",
            input: inputs.checkpointIds,
            onDone: "#binding.removing",
            onError: "#binding.removing",
          },
        },
        keeping: {
          always: [
            { guard: "isRenewal", target: "#binding.updating", actions: "passOver" },
            { target: "#binding.attached", actions: "planRetry" },
          ],
        },
      },
    },

    removing: {
      description: "Gives up the layer. If it cannot be deleted now, the watchdog does it later.",
      tags: ["holding"],
      entry: "recordEviction",
      exit: "dropWorkspace",
      invoke: {
        src: "removeLayer",
        input: inputs.workspace,
        onDone: "removed",
        onError: "removed",
      },
    },

    removed: {
      always: [{ guard: "canCreate", target: "creating" }, { target: "detached" }],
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
