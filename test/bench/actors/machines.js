import { turnTime } from "berth-runtime/actors";
import { assign, createMachine, setup } from "xstate";

const counter = createMachine({
  id: "counter",
  context: { count: 0 },
  initial: "counting",
  states: {
    counting: { on: { add: { actions: assign({ count: ({ context }) => context.count + 1 }) } } },
  },
});

/** Notes how late the turn was that applied its timer. */
const alarm = setup({
  delays: { untilDue: ({ context }) => context.dueAt - turnTime() },
}).createMachine({
  initial: "idle",
  context: {},
  states: {
    idle: {
      on: { set: { target: "set", actions: assign(({ event: { dueAt } }) => ({ dueAt })) } },
    },
    set: { after: { untilDue: "rung" } },
    rung: { entry: assign({ lateMs: ({ context }) => turnTime() - context.dueAt }) },
  },
});

export const machines = { counter, alarm };
