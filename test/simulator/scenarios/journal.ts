import { assign, createMachine } from "xstate";

const machine = createMachine({
  context: { notes: [] },
  on: {
    note: { actions: assign({ notes: ({ context, event }) => [...context.notes, event.name] }) },
    poison: {
      actions: [
        assign({ notes: [] }),
        () => {
          throw new Error("Poisoned.");
        },
      ],
    },
  },
});

/** Events from clients that repeat themselves, send in bursts, and send what a turn throws on. */
export const journal = {
  name: "journal",
  machines: { journal: machine },

  play({ world, network }) {
    const { random } = world;
    const acknowledged = [];
    const refused = [];
    const bursts = [];

    const insist = async (name, address) => {
      const { seq } = await network.send(name, address, { type: "note", name });
      acknowledged.push({ name, seq, id: address.id });
    };
    const sendOnce = async (name, address, type, via) => {
      const work = ({ actors }) => actors.send(address, { type, name }, { input: {} });
      const { value, code } = await network.call(name, work, { via, expected: /^turn-failed$/ });
      if (value) acknowledged.push({ name, seq: value.seq, id: address.id });
      else if (code !== "crashed") refused.push(name);
    };
    const actions = [
      insist,
      (name, address) => Promise.all([insist(name, address), insist(name, address)]),
      async (name, address) => {
        const names = Array.from({ length: random.between(2, 5) }, (_, n) => `${name}.${n}`);
        const via = await network.connect();
        const sends = [];
        for (const each of names) {
          if (!via.isAlive) break;
          sends.push(sendOnce(each, address, random.chance(0.1) ? "poison" : "note", via));
          if (random.chance(0.5)) await world.outside.sleep(world.latency());
        }
        bursts.push(names);
        await Promise.all(sends);
      },
    ];
    for (const writer of ["ann", "bob", "cat"]) {
      world.client(writer, random.between(2, 5), (name) =>
        random.pick(actions)(name, { machine: "journal", id: random.pick(["a", "b"]) }),
      );
    }

    const heard = follow(world, network, { machine: "journal", id: "a" });

    function check(history) {
      const journals = history.filter(({ machine }) => machine === "journal");
      const notes = journals.flatMap(({ last }) => last.context.notes);
      for (const [index, name] of notes.entries()) {
        world.check("event-twice", notes.indexOf(name) === index, `${name} was applied twice`);
        world.check("event-refused", !refused.includes(name), `${name} was refused, yet applied`);
      }
      for (const { name, seq, id } of acknowledged) {
        // Creation is event 1, so the first note is event 2.
        const kept = journals.find((each) => each.id === id)?.last.context.notes[seq - 2];
        world.check("event-lost", kept === name, `${name} was acknowledged as #${seq} of ${id}`);
      }
      const logged = journals.find(({ id }) => id === "a")?.log.map(({ event }) => event) ?? [];
      const isLog = JSON.stringify(heard) === JSON.stringify(logged);
      world.check("event-lost", isLog, `A subscriber heard ${heard.length} of ${logged.length}`);
      for (const names of bursts) {
        const applied = notes.filter((name) => names.includes(name));
        const isInOrder = String(applied) === String(names.filter((name) => notes.includes(name)));
        world.check("event-order", isInOrder, `A burst was applied as ${applied}`);
      }
    }
    return { check };
  },
};

/** A subscriber that resumes where it was cut off. The list that it returns grows. */
function follow(world, network, address) {
  const heard = [];
  const listen = async ({ actors }) => {
    for await (const { event } of actors.subscribe(address, { after: heard.length })) {
      heard.push(event);
    }
  };
  const resume = async () => {
    for (;;) {
      await network.call("subscriber", listen);
      await world.outside.sleep(world.stormMs / 10);
    }
  };
  resume().catch(world.blame);
  return heard;
}
