import { bindingSetup } from "./setup.ts";
import { inputs } from "./steps.ts";

export const onAttach = { guard: "isAsFound", target: "deciding", actions: "beginCall" } as const;

const onCheckpointCall = { target: "checkpointing", actions: "beginCall" } as const;

export const attached = bindingSetup.createStateConfig({
  description: "Commands and file calls go straight to the workspace.",
  tags: ["settled", "holding"],
  entry: "endCall",
  on: {
    attach: onAttach,
    detach: { target: "releasing", actions: ["endRun", "beginCall"] },
    evict: { guard: "isThisWorkspace", target: "releasing", actions: "beginCall" },
    checkpoint: onCheckpointCall,
    rollback: onCheckpointCall,
    removeCheckpoint: onCheckpointCall,
    deadline: { guard: "isThisRun", target: ".awake", actions: "setDeadline" },
    wake: { target: ".awake", actions: "noteUse" },
    rest: ".stopping",
    backdate: { actions: "backdate" },
  },
  initial: "awake",
  states: {
    awake: {
      description: "Its sandbox may run. Calls commit nothing.",
      tags: ["awake"],
      after: { sandboxIdle: "stopping" },
    },
    stopping: {
      description: "Stops the sandbox, unless it was used meanwhile or something runs in it.",
      tags: ["stopping"],
      invoke: {
        src: "stopSandbox",
        input: inputs.rest,
        onDone: [
          {
            guard: { type: "decided", params: ({ event }) => ({ ...event.output, is: "stop" }) },
            target: "asleep",
            actions: { type: "takeNews", params: ({ event }) => event.output },
          },
          {
            guard: { type: "decided", params: ({ event }) => ({ ...event.output, is: "stay" }) },
            target: "awake",
            actions: { type: "takeNews", params: ({ event }) => event.output },
          },
          {
            target: "lingering",
            actions: { type: "takeNews", params: ({ event }) => event.output },
          },
        ],
        onError: "lingering",
      },
    },
    lingering: {
      description: "Idle, but a background process keeps its sandbox for a while longer.",
      after: { lookAgain: "stopping" },
    },
    asleep: {
      description: "Only its layer is left, on the disk. The next call wakes it.",
      tags: ["asleep"],
      after: { sweepDue: "due" },
    },
    due: {
      description: "Waits for its turn to be swept, so that many do not boot at once.",
      tags: ["asleep"],
      invoke: {
        src: "awaitTurn",
        onDone: { target: "#binding.releasing", actions: "beginSweep" },
        onError: "asleep",
      },
    },
  },
});
