import { bindingSetup } from "./setup.ts";
import { inputs } from "./steps.ts";

export const checkpointing = bindingSetup.createStateConfig({
  description: "Makes a checkpoint, rolls back to one, or removes one. New calls wait.",
  tags: ["holding", "checkpointing"],
  onDone: { target: "attached", actions: "noteUse" },
  initial: "vetting",
  states: {
    vetting: {
      always: [
        { guard: { type: "mayDo", params: "checkpoint" }, target: "copying" },
        { guard: { type: "mayDo", params: "rollback" }, target: "halting" },
        { guard: { type: "mayDo", params: "removeCheckpoint" }, target: "dropping" },
        { target: "done", actions: "recordRefusal" },
      ],
    },
    halting: {
      description: "Lets no call in, and ends the workspace's processes.",
      invoke: {
        src: "halt",
        input: inputs.halt,
        onDone: [{ guard: "isDiscard", target: "rollingBack" }, { target: "copying" }],
        onError: { target: "reopening", actions: "recordFailure" },
      },
    },
    copying: {
      description: "Copies the layer. Whatever runs on it stands still meanwhile.",
      invoke: {
        src: "copyLayer",
        input: inputs.copy,
        onDone: {
          target: "copied",
          actions: { type: "recordCheckpoint", params: ({ event }) => event.output },
        },
        onError: { target: "dropping", actions: "recordFailure" },
      },
    },
    copied: {
      always: [{ guard: "isRollback", target: "rollingBack" }, { target: "done" }],
    },
    rollingBack: {
      description: "Puts a copy of the checkpoint in the layer's place.",
      invoke: {
        src: "rollBack",
        input: inputs.rollBack,
        onDone: { target: "reopening", actions: "recordRollback" },
        onError: { target: "reopening", actions: "recordFailure" },
      },
    },
    dropping: {
      description: "Removes the checkpoint that the caller named, or a copy that failed.",
      exit: "dropCheckpoint",
      invoke: {
        src: "removeCheckpoints",
        input: inputs.dropped,
        onDone: "dropped",
        onError: "dropped",
      },
    },
    dropped: {
      always: [{ guard: "isRollback", target: "reopening" }, { target: "done" }],
    },
    reopening: {
      description: "Lets calls in again, however the rollback went.",
      invoke: { src: "reopen", input: inputs.workspace, onDone: "done", onError: "done" },
    },
    done: { type: "final" },
  },
});
