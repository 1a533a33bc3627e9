import { isDeepStrictEqual } from "node:util";

const everything = 1_000_000;

/** What reached the disk: each actor's log, read from the store without the runtime. */
export async function readHistory(store, machines) {
  const history = [];
  for (const machine of machines) {
    const query = { machine, labels: [], idPrefix: "", after: "", limit: everything };
    for (const { id, record } of await store.list(query)) {
      const entries = await store.events({ machine, id }, 0, everything);
      const log = entries.map(({ seq, at, event, view }) => ({
        seq,
        at,
        event: JSON.parse(event),
        ...JSON.parse(view),
      }));
      const last = { seq: record.seq, ...JSON.parse(record.view) };
      history.push({ machine, id, name: `${machine}/${id}`, log, last });
    }
  }
  return history;
}

/** What holds for an actor of any machine. `served` is the view that the runtime gives of it. */
export function checkActor(world, { name, log, last }, served) {
  const isWhole = log.length === last.seq && log.every(({ seq }, index) => seq === index + 1);
  world.check("event-lost", isWhole, `The log of ${name} has a gap`);
  const isInOrder = log.every(({ at }, index) => index === 0 || at >= log[index - 1].at);
  world.check("event-order", isInOrder, `The log of ${name} goes back in time`);
  const stateOf = (view) => [view?.seq, view?.value, view?.context];
  const agree = [log.at(-1), served].every((view) =>
    isDeepStrictEqual(stateOf(view), stateOf(last)),
  );
  world.check("event-lost", agree, `The log, the snapshot and the view of ${name} differ`);
}

export function checkReceipts(world, history, receipts) {
  for (const { name, actor, seq, event } of receipts) {
    const logged = history.find((each) => each.name === actor)?.log[seq - 1]?.event;
    const message = `${name} was acknowledged as #${seq} of ${actor}`;
    world.check("event-lost", isDeepStrictEqual(logged, event), message);
  }
}

/** The first effect of each lane, but for the one that a scenario may leave standing. */
export async function waitingEffects(store, isStanding) {
  const waiting = [];
  for (const lane of await store.lanes()) {
    waiting.push((await store.effects(lane, 2)).find((effect) => !isStanding(effect)) ?? []);
  }
  return waiting.flat();
}

/** Names the effects that are left when there should be none. */
export async function checkNothingWaits(world, store, isStanding) {
  for (const { kind, name, key, address } of await waitingEffects(store, isStanding)) {
    const message = `${address.machine}/${address.id} still waits for the ${kind} ${name} (${key})`;
    world.check(kind === "timer" ? "timer-lost" : "stuck", false, message);
  }
  for (const { kind, key, failure } of await store.parked("", 1)) {
    world.check("stuck", false, `The ${kind} ${key} is parked: ${failure.message}`);
  }
}
