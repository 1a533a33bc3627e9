import { setTimeout as sleep } from "node:timers/promises";
import { sendToActor, step, turnAddress, turnTime } from "berth-runtime/actors";
import { assign, raise, setup } from "xstate";

// These machines forgive nothing: what comes twice, early or out of order stays in `violations`.

const maturityMs = 40;
const restMs = 20;

const complain = (context, isFine, violation) =>
  isFine ? context.violations : [...context.violations, violation].slice(0, 5);

/** Each stream is numbered from 1, and must come without gap or repeat. */
const follow = (rangeOf) =>
  assign(({ context, event }) => {
    const { stream, from, to = from } = rangeOf(event);
    const last = context.seen[stream] ?? 0;
    return {
      seen: { ...context.seen, [stream]: to },
      violations: complain(context, from === last + 1, `${stream}: ${from} came after ${last}`),
    };
  });

const checkTime = (dueAtOf) =>
  assign({
    violations: (args) => complain(args.context, turnTime() >= dueAtOf(args), "a timer was early"),
  });

const partner = (machine) => () => ({ machine, id: turnAddress().id });

/** Each deposit starts a timer, and goes as a message to the clerk, who sends receipts back. */
const account = setup({}).createMachine({
  context: { deposits: 0, matured: 0, maturedSum: 0, seen: {}, violations: [] },
  on: {
    deposit: {
      actions: [
        follow(({ client, ordinal }) => ({ stream: client, from: ordinal })),
        assign({ deposits: ({ context }) => context.deposits + 1 }),
        raise(
          ({ context }) => ({
            type: "mature",
            ordinal: context.deposits,
            dueAt: turnTime() + maturityMs,
          }),
          { delay: maturityMs },
        ),
        sendToActor(
          partner("clerk"),
          ({ context }) => ({ type: "entry", ordinal: context.deposits }),
          { input: () => ({}) },
        ),
      ],
    },
    // Timers have no order, so a sum keeps a doubled one from hiding a lost one.
    mature: {
      actions: [
        checkTime(({ event }) => event.dueAt),
        assign(({ context, event }) => ({
          matured: context.matured + 1,
          maturedSum: context.maturedSum + event.ordinal,
        })),
      ],
    },
    receipt: { actions: follow(({ from, to }) => ({ stream: "receipts", from, to })) },
  },
});

/** Books the entries so far in one step, again and again. A stale result names the wrong ones. */
const clerk = setup({ actors: { book: step({ attempts: 20, backoffMs: 10 }) } }).createMachine({
  context: { seen: { entries: 0, booked: 0 }, violations: [] },
  on: { entry: { actions: follow(({ ordinal }) => ({ stream: "entries", from: ordinal })) } },
  initial: "idle",
  states: {
    idle: {
      always: { guard: ({ context: { seen } }) => seen.entries > seen.booked, target: "booking" },
    },
    booking: {
      invoke: {
        src: "book",
        input: ({ context: { seen } }) => ({ from: seen.booked + 1, to: seen.entries }),
        onDone: {
          target: "resting",
          actions: [
            follow(({ output }) => ({ stream: "booked", ...output })),
            sendToActor(partner("account"), ({ event }) => ({ type: "receipt", ...event.output })),
          ],
        },
      },
    },
    resting: {
      entry: assign({ restsUntil: () => turnTime() + restMs }),
      after: {
        [restMs]: { target: "idle", actions: checkTime(({ context }) => context.restsUntil) },
      },
    },
  },
});

export const machines = { account, clerk };

export const steps = {
  clerk: {
    async book(range, { attempt }) {
      await sleep(range.to % 30);
      if (attempt === 1 && range.to % 7 === 0) throw new Error("The ledger is busy");
      return range;
    },
  },
};
