import { isDeepStrictEqual } from "node:util";
import { faultOf } from "#berth/machines/resident/healing";
import { passing } from "../../network.ts";
import { dayMs } from "./server.ts";

/** Beyond the settings' own timers: a generation that was replaced takes jobs for up to 80 s. */
const graceMs = 3 * 60_000;

/**
 * These machines never run out of timers. So once the faults have ended, the residents must heal by
 * those timers alone. Then all are offboarded, and must leave nothing behind.
 */
export async function windDown({ host, settings, call, clients }) {
  const { world, cluster } = host;
  const { random, outside, stormMs } = world;

  /** Waits until `problems` names none. */
  async function until(invariant, problems) {
    const deadlineMs = world.elapsedMs + graceMs + 5 * stormMs;
    for (let found = await problems(); found.length > 0; found = await problems()) {
      world.check(invariant, world.elapsedMs < deadlineMs, found.join("; "));
      await outside.sleep(stormMs / 5);
    }
  }

  /** A call that nothing but a crash or a takeover may refuse now. */
  async function insist(name, work) {
    const cancel = outside.after(graceMs, () => world.check("stuck", false, `No end to ${name}`));
    for (;;) {
      const via = cluster.newest;
      const answer = via.actors && (await call(name, work, { via, expected: /^not-onboarded$/ }));
      if (answer && !passing.test(answer.code)) {
        cancel();
        return answer.value;
      }
      await outside.sleep(250);
    }
  }

  const residents = async () =>
    (await host.records("resident")).filter(({ tags }) => tags.includes("registered"));

  const ailments = async (isExcused) =>
    (await residents())
      .filter((view) => !isHealthy(host, view) && !isExcused(view))
      .map(({ id, value, context }) => `${id} is ${JSON.stringify([value, context.failure])}`);

  await until("stuck", async () =>
    world.unfinished.filter((name) => clients.includes(name)).map((name) => `No end to ${name}`),
  );
  for (const { origin } of host.repositories.values()) origin.push("main");
  // Without its trees and their archives a workspace cannot be salvaged. A backup brings them back.
  for (const layer of host.claims()) {
    for (const name of layer.lowers) host.of(layer).archives.add(name);
  }
  await until("unhealed", () => ailments((view) => awaitsAdmin(view) || awaitsTomorrow(view)));

  if ((await residents()).some(awaitsTomorrow) || random.chance(0.1)) {
    // The server sleeps through the day, whose cycles would cost as much as a hundred seeds.
    cluster.newest.pausedUntil = outside.now() + dayMs;
    await outside.sleep(dayMs);
    world.count("days");
    await until("unhealed", () => ailments(awaitsAdmin));
    await until("leak", async () => host.claims().map(({ id }) => `${id} is never swept`));
  }
  await until("cap", () => disagreements(host, residents));

  Object.assign(settings, { residentStepDeadlineMs: dayMs, watchdogIntervalMs: 365 * dayMs });
  await insist("configure", ({ registry }) => registry.configure());
  for (const { id } of await residents()) {
    await insist(`offboard ${id}`, (server) => server.residents.depart(id, "offboard"));
  }
  await insist("last inspection", ({ registry }) => registry.inspect());
  await until("cap", () => disagreements(host, residents));
  await until("leak", () => insist("leftovers", (server) => leftovers(host, server)));
}

function isHealthy(host, { id, tags, context: { repository, snapshot, failure, archiveFailure } }) {
  const { origin, trees, archives, spares } = host.of({ resource: id });
  if (repository.residents === 0) return tags.includes("cold") && spares === null;
  return (
    tags.includes("serving") &&
    !(failure || archiveFailure || tags.includes("archiving")) &&
    snapshot.sha === origin.branches.get("main") &&
    snapshot.lowers.every((name) => trees.has(name) && archives.has(name)) &&
    spares === snapshot.id
  );
}

const awaitsAdmin = ({ tags, context }) =>
  tags.includes("down") && !context.hasServed && faultOf(context) !== "berth";

const awaitsTomorrow = ({ tags, context }) =>
  tags.includes("down") && context.rebuiltAt.length === context.policy.rebuildsPerDay;

async function disagreements(host, residents) {
  const [{ context }] = await host.records("registry");
  const sizes = (await residents()).map(({ id, context }) => [id, context.repository.residents]);
  const pair = [context.slots, Object.fromEntries(sizes)];
  return isDeepStrictEqual(...pair) ? [] : [`Registry and residents: ${JSON.stringify(pair)}`];
}

async function leftovers(host, { bindings }) {
  const left = [...host.layers.keys()].map((id) => `The layer ${id} is left`);
  for (const [resource, { mirror, spares, trees, archives }] of host.repositories) {
    const slots = (await bindings.workload(resource)).map(({ why }) => `a slot for ${why}`);
    const files = [mirror && "a mirror", spares && "spares", ...trees, ...archives, ...slots];
    left.push(...files.filter(Boolean).map((name) => `${resource} leaves ${name}`));
  }
  return left;
}
