import { step } from "berth-runtime/actors";
import { assign, setup } from "xstate";

/** Waits for a timer and a step. The step ends only in a server that has FINISH_STEPS set. */
const errand = setup({
  actors: { fetch: step() },
  delays: { rest: ({ context }) => context.restMs },
}).createMachine({
  context: ({ input }) => ({ count: 0, restMs: 3_600_000, ...input }),
  on: { add: { actions: assign({ count: ({ context }) => context.count + 1 }) } },
  initial: "idle",
  states: {
    idle: { on: { go: "fetching", rest: "resting" } },
    fetching: { invoke: { src: "fetch", onDone: "fetched" } },
    resting: { after: { rest: "rested" } },
    fetched: {},
    rested: {},
  },
});

export const machines = { errand };

const fetch = (_, { signal }) =>
  new Promise((resolve, reject) => {
    if (process.env.FINISH_STEPS) resolve(null);
    signal.addEventListener("abort", () => reject(signal.reason));
  });

export const steps = { errand: { fetch } };
