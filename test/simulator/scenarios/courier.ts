import { sendToActor } from "berth-runtime/actors";
import { createMachine } from "xstate";
import { floodSize } from "../world.ts";

/** One batch takes at most 64 letters of an actor, so the rest wait behind it. */
const moreThanABundle = 70;

const parcelsOf = ({ name, count }) => Array.from({ length: count }, (_, n) => `${name}.${n}`);

const post = (args, to, event) =>
  sendToActor({ machine: "courier", id: to }, event, { input: () => ({}) })(args);

const machine = createMachine({
  on: {
    dispatch: {
      actions: (args) => {
        const { from, to } = args.event;
        for (const name of parcelsOf(args.event)) post(args, to, { type: "parcel", from, name });
      },
    },
    parcel: {},
  },
});

/** Messages between actors, which create their receivers. */
export const courier = {
  name: "courier",
  machines: { courier: machine },

  play({ world, network }) {
    const { random } = world;
    const ids = ["a", "b", "c"];
    let floods = world.isFlooded ? 1 : 0;
    for (const sender of ["dan", "eve"]) {
      world.client(sender, random.between(2, 5), (name) => {
        const [from, to] = [random.pick(ids), random.pick(ids)];
        const count = floods-- > 0 ? floodSize : random.pick([1, 1, 2, 3, 4, moreThanABundle]);
        if (count === floodSize) world.count("floods");
        const event = { type: "dispatch", name, from, to, count };
        return network.send(name, { machine: "courier", id: from }, event);
      });
    }

    function check(history) {
      const eventsOf = (id, type) =>
        (history.find(({ name }) => name === `courier/${id}`)?.log ?? [])
          .map(({ event }) => event)
          .filter((event) => event.type === type);
      for (const [from, to] of ids.flatMap((from) => ids.map((to) => [from, to]))) {
        const sent = eventsOf(from, "dispatch")
          .filter((event) => event.to === to)
          .flatMap(parcelsOf);
        const got = eventsOf(to, "parcel")
          .filter((event) => event.from === from)
          .map(({ name }) => name);
        const at = [...sent, "none"].findIndex((name, index) => name !== got[index]);
        const message = `Message ${at} from ${from} to ${to} was ${sent[at]}, and ${got[at]} came`;
        world.check("event-twice", new Set(got).size === got.length, message);
        world.check("event-lost", got.length === sent.length, message);
        world.check("event-order", String(got) === String(sent), message);
      }
    }
    return { check };
  },
};
