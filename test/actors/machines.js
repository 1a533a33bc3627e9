import { BerthError, sendToActor, step, turnTime } from "berth-runtime/actors";
import { assign, createMachine, setup } from "xstate";

const append = assign({ seen: ({ context, event }) => [...context.seen, event.value] });

const counter = createMachine({
  context: ({ input }) => ({ count: input?.count ?? 0, seen: [] }),
  initial: "open",
  states: {
    open: {
      tags: ["live"],
      initial: "even",
      states: { even: { on: { flip: "odd" } }, odd: { tags: ["odd"], on: { flip: "even" } } },
      on: { end: "ended" },
    },
    ended: { type: "final" },
  },
  output: ({ context }) => context.count,
  on: {
    add: { actions: assign({ count: ({ context }) => context.count + 1 }) },
    append: { actions: append },
    stamp: { actions: assign({ at: () => turnTime() }) },
    tell: {
      actions: sendToActor(
        ({ event }) => event.to,
        ({ event }) => event.event,
        { input: ({ event }) => event.input },
      ),
    },
    keepMap: { actions: assign({ index: () => ({ byName: new Map() }) }) },
    throw: { actions: [assign({ count: -1 }), () => JSON.parse("{")] },
    refuse: {
      actions: () => {
        throw new BerthError("not-now", "Try later.");
      },
    },
    spin: {
      actions: () => {
        for (;;);
      },
    },
    exit: { actions: () => process.exit(3) },
  },
});

const job = (policy, { handlesErrors = true } = {}) =>
  setup({ actors: { work: step(policy) } }).createMachine({
    context: { results: [] },
    initial: "idle",
    states: {
      idle: { on: { start: "working" } },
      working: {
        invoke: {
          src: "work",
          input: ({ event }) => event.input,
          onDone: {
            target: "idle",
            actions: assign({
              results: ({ context, event }) => [...context.results, event.output],
            }),
          },
          onError: handlesErrors
            ? { target: "failed", actions: assign({ error: ({ event }) => event.error }) }
            : undefined,
        },
        on: { cancel: "idle", start: { target: "working", reenter: true } },
      },
      failed: {},
    },
  });

const alarm = setup({ delays: { wait: ({ context }) => context.waitMs } }).createMachine({
  context: ({ input }) => ({ waitMs: input.waitMs, armedAt: turnTime() }),
  initial: "armed",
  states: { armed: { after: { wait: "rung" }, on: { disarm: "off" } }, rung: {}, off: {} },
});

export const machines = {
  counter,
  alarm,
  job: job({ backoffMs: 10 }),
  hasty: job({ attempts: 2, backoffMs: 1, timeoutMs: 50 }),
  narrow: job({ concurrency: 2 }),
  careless: job({ attempts: 1 }, { handlesErrors: false }),
};
