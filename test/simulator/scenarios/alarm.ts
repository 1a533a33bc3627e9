import { cancel, enqueueActions, setup } from "xstate";
import { floodSize } from "../world.ts";

const longestDelayMs = 100_000;

const machine = setup({ delays: { nap: ({ event }) => event.delayMs } }).createMachine({
  initial: "awake",
  on: {
    set: {
      actions: enqueueActions(({ enqueue, event }) => {
        for (const { name, delayMs } of event.timers) {
          enqueue.raise({ type: "ring", name }, { id: name, delay: delayMs });
        }
      }),
    },
    cancel: { actions: cancel(({ event }) => event.name) },
    ring: {},
    doze: ".dozing",
    wake: ".awake",
  },
  states: { awake: {}, dozing: { after: { nap: "awake" } } },
});

/** Delayed events and `after`, set, set again and cancelled close to when they fall due. */
export const alarm = {
  name: "alarm",
  machines: { alarm: machine },

  play({ world, network }) {
    const { random } = world;
    const delay = () =>
      random.chance(0.1) ? random.between(0, longestDelayMs) : random.spread(world.stormMs);
    const set = (name, count) => ({
      type: "set",
      timers: Array.from({ length: count }, (_, n) => ({ name: `${name}.${n}`, delayMs: delay() })),
    });
    for (const id of ["a", "b"]) {
      let latest = "none";
      const events = [
        (name) => {
          latest = `${name}.0`;
          return set(name, random.between(1, 3));
        },
        () => ({ type: "cancel", name: latest }),
        () => ({ type: "doze", delayMs: delay() }),
        () => ({ type: "wake" }),
      ];
      world.client(`sleeper-${id}`, random.between(3, 6), (name) => {
        const event = events[random.pick([0, 0, 1, 2, 2, 3])](name);
        return network.send(name, { machine: "alarm", id }, event);
      });
    }
    if (world.isFlooded) {
      world.count("floods");
      for (let count = 0; count < floodSize; count += 20) {
        const id = `flood-${count}`;
        const timers = set(id, 20).timers.map((each) => ({ ...each, delayMs: 5_000 + delay() }));
        world.spawn(id, () => network.send(id, { machine: "alarm", id }, { type: "set", timers }));
      }
    }

    return {
      check(history) {
        for (const actor of history) if (actor.machine === "alarm") checkTimers(world, actor);
      },
    };
  },
};

/** Works out from the clients' events alone which timers are due, and when. */
function checkTimers(world, { name: actor, log }) {
  const dueTimes = new Map();
  const fire = (name, at) => {
    const dueAt = dueTimes.get(name);
    const timer = `The timer ${name} of ${actor}`;
    world.check("stale-timer", dueTimes.delete(name), `${timer} had fired or was cancelled`);
    world.check("timer-early", at >= dueAt, `${timer} was ${dueAt - at} ms early`);
    world.check("event-order", dueAt <= Math.min(...dueTimes.values()), `${timer} passed another`);
  };
  for (const { event, at } of log) {
    for (const { name, delayMs } of event.timers ?? []) dueTimes.set(name, at + delayMs);
    if (event.type === "cancel") dueTimes.delete(event.name);
    if (event.type === "ring") fire(event.name, at);
    if (event.type === "doze") dueTimes.set("nap", at + event.delayMs);
    if (event.type === "wake") dueTimes.delete("nap");
    if (event.type.startsWith("xstate.after.")) fire("nap", at);
  }
  world.check("timer-lost", dueTimes.size === 0, `${actor} never got ${[...dueTimes.keys()]}`);
}
