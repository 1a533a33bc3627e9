import { step, turnTime } from "berth-runtime/actors";
import { assign, sendParent, setup, spawnChild, stopChild } from "xstate";

const report = (markOf) =>
  sendParent(({ context, event }) => ({ type: "report", name: context.name, mark: markOf(event) }));

const pupil = setup({
  actors: { exam: step({ attempts: 2, backoffMs: 50 }) },
  delays: { term: ({ context }) => context.termMs },
}).createMachine({
  context: ({ input }) => input,
  initial: "studying",
  states: {
    studying: { after: { term: "examined" } },
    examined: {
      invoke: {
        src: "exam",
        input: ({ context }) => context.name,
        onDone: { target: "gone", actions: report(({ output }) => output) },
        onError: { target: "gone", actions: report(({ error }) => error.message) },
      },
    },
    gone: { type: "final" },
  },
});

const school = setup({ actors: { pupil } }).createMachine({
  context: { reports: [] },
  on: {
    enrol: {
      actions: spawnChild("pupil", { id: ({ event }) => event.name, input: ({ event }) => event }),
    },
    expel: { actions: stopChild(({ event }) => event.name) },
    report: {
      actions: assign({
        reports: ({ context, event }) => [...context.reports, { ...event, at: turnTime() }],
      }),
    },
  },
});

/** Child machines with timers and steps of their own, which report back unless they are stopped. */
export const family = {
  name: "family",
  machines: { school },

  play({ world, network }) {
    const { random } = world;
    for (const head of ["fay", "gus"]) {
      const enrolled = [];
      world.client(head, random.between(2, 4), (name) => {
        const event =
          enrolled.length > 0 && random.chance(0.4)
            ? { type: "expel", name: enrolled.pop() }
            : { type: "enrol", name, termMs: random.spread(world.stormMs) };
        if (event.type === "enrol") enrolled.push(name);
        return network.send(name, { machine: "school", id: "a" }, event);
      });
    }

    const steps = (generation) => ({
      school: {
        async exam(name) {
          await generation.sleep(random.spread(world.strikes("step-slow", name) ? 20_000 : 500));
          if (world.strikes("step-failed", name)) throw new Error(name);
          return name;
        },
      },
    });

    function check(history) {
      const dueTimes = new Map();
      let seen = 0;
      for (const { event, at, context } of history.find(({ name }) => name === "school/a").log) {
        if (event.type === "enrol") dueTimes.set(event.name, at + event.termMs);
        if (event.type === "expel") dueTimes.delete(event.name);
        for (const { name, mark, at } of context.reports.slice(seen)) {
          const dueAt = dueTimes.get(name);
          const isAwaited = dueTimes.delete(name) && mark === name;
          world.check("stale-result", isAwaited, `${name} had left, or has the mark of ${mark}`);
          world.check("timer-early", at >= dueAt, `${name} reported ${dueAt - at} ms early`);
        }
        seen = context.reports.length;
      }
      world.check("stuck", dueTimes.size === 0, `${[...dueTimes.keys()]} never reported`);
    }
    return { steps, check };
  },
};
