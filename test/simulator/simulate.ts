import { Catalog } from "#berth/actors/catalog";
import { connect } from "#berth/storage/connection";
import { Cluster } from "./cluster.ts";
import {
  checkActor,
  checkNothingWaits,
  checkReceipts,
  readHistory,
  waitingEffects,
} from "./history.ts";
import { Network } from "./network.ts";
import { chooseScenarios } from "./scenarios/index.ts";
import { World } from "./world.ts";

/** The time that everything has to come to rest in, once faults end: six times the longest timer. */
const settlingMs = 10 * 60_000;
/** Longer than a subscriber waits before it connects again. */
const catchUpMs = 15_000;

/**
 * Runs one seed. `scenario` names the only one to play. With `crashAt`, the only fault is a crash
 * at that commit boundary, counted from 1. `trace` gets each line. `sabotage` breaks ports.
 */
export async function simulate(seed, { scenario, crashAt, trace, sabotage } = {}) {
  const world = new World(seed, { isCalm: crashAt !== undefined, trace });
  const scenarios = chooseScenarios(world.random, scenario);
  for (const { leastStormMs = 0 } of scenarios)
    world.stormMs = Math.max(world.stormMs, leastStormMs);
  world.note(() => `${scenarios.map(({ name }) => name)}; faults for at least ${world.stormMs} ms`);
  const catalog = new Catalog(Object.assign({}, ...scenarios.map(({ machines }) => machines)));
  const database = await connect(":memory:");
  const stepsFor = (...args) => Object.assign({}, ...plays.map((play) => play.steps?.(...args)));
  const cluster = new Cluster(world, { database, catalog, stepsFor, sabotage, crashAt });
  const network = new Network(world, cluster);
  const plays = scenarios.map(({ play }) => play({ world, network, cluster, sabotage }));

  let isOver = false;
  judge({ world, cluster, network }, catalog, plays)
    .catch(world.blame)
    .then(() => {
      isOver = true;
    });
  process.on("unhandledRejection", world.blame);
  await world.timeline.runUntil(() => isOver || world.violation).catch(world.blame);
  process.off("unhandledRejection", world.blame);
  await database.close();

  const { violation, counts } = world;
  const failure = violation && { ...violation, seed, replay: replay(seed, scenario, crashAt) };
  return { failure, counts, states: [...world.states] };
}

/** No restart comes between the storm and the verdict, since one would free a stuck actor. */
async function judge({ world, cluster, network }, catalog, plays) {
  const isStanding = (effect) => plays.some((play) => play.isStanding?.(effect));
  const isAtRest = async () =>
    world.unfinished.length === 0 &&
    cluster.newest.actors &&
    (await waitingEffects(cluster.store, isStanding)).length === 0 &&
    (await cluster.store.parked("", 1)).length === 0;
  const settle = async () => {
    const deadlineMs = world.elapsedMs + settlingMs;
    for (let waitMs = 1_000; world.elapsedMs < deadlineMs && !(await isAtRest()); waitMs *= 2) {
      await world.outside.sleep(waitMs);
    }
    await checkNothingWaits(world, cluster.store, isStanding);
    world.check("stuck", world.unfinished.length === 0, `No end to ${world.unfinished.join(", ")}`);
  };

  await world.outside.sleep(world.stormMs);
  // Faults slow the clients down, and go on for those that are late, up to five times as long.
  for (let extensions = 0; extensions < 16 && world.unfinished.length > 0; extensions++) {
    await world.outside.sleep(world.stormMs / 4);
  }
  world.isStormy = false;
  world.note(() => "faults end");
  for (const play of plays) await play.windDown?.();
  await settle();
  cluster.crashAt = undefined;
  // Subscribers that still listen to a replaced generation move on when it ends.
  for (const each of cluster.generations) if (each !== cluster.newest) each.kill();
  await cluster.newest.sleep(catchUpMs);

  const history = await readHistory(cluster.store, catalog.machines.keys());
  checkReceipts(world, history, network.receipts);
  for (const play of plays) play.check(history);
  world.spawn("the last reads", async () => {
    for (const actor of history) {
      world.count("events", actor.log.length);
      for (const { value } of actor.log) {
        for (const path of pathsOf(value)) world.states.add(`${actor.machine}.${path}`);
      }
      checkActor(world, actor, await cluster.newest.actors.get(actor));
    }
    cluster.shutDown(cluster.newest);
  });
  await settle();
}

function pathsOf(value) {
  if (typeof value === "string") return [value];
  return Object.entries(value).flatMap(([state, inner]) =>
    pathsOf(inner).map((path) => `${state}.${path}`),
  );
}

function replay(seed, scenario, crashAt) {
  const options = Object.entries({ seed, scenario, "crash-at": crashAt })
    .filter(([, value]) => value !== undefined)
    .map(([name, value]) => `--${name} ${value}`);
  return `npm run simulate -- ${options.join(" ")}`;
}

export function describeFailure({ seed, invariant, message, replay }) {
  return `Seed ${seed} breaks ${invariant}: ${message}\nReplay it with a trace: ${replay}`;
}
