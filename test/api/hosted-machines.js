import { BerthError, step } from "berth-runtime/actors";
import { assign, setup } from "xstate";

const charge = { src: "charge", input: ({ context }) => context, onDone: "paid" };

const order = setup({ actors: { charge: step({ attempts: 2, backoffMs: 1 }) } }).createMachine({
  context: ({ input }) => ({ items: 0, ...input }),
  initial: "open",
  states: {
    open: {
      on: {
        add: { actions: assign({ items: ({ context }) => context.items + 1 }) },
        refuse: {
          actions: () => {
            throw new BerthError("out-of-stock", "There is none left.");
          },
        },
        pay: "charging",
        payBlindly: "chargingBlindly",
      },
    },
    charging: { invoke: { ...charge, onError: "declined" } },
    chargingBlindly: { invoke: charge },
    declined: { on: { "step.retry": "charging" } },
    paid: { type: "final" },
  },
});

export const machines = { order };

const calls = new Map();

export const steps = {
  order: {
    async charge({ failures = 0 }, { address }) {
      calls.set(address.id, (calls.get(address.id) ?? 0) + 1);
      if (calls.get(address.id) <= failures) throw new Error("The bank is closed");
    },
  },
};
