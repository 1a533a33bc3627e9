import { createMachine } from "xstate";
import { Catalog } from "#berth/actors/catalog";
import { BerthError } from "#berth/actors/error";
import { defaultLimits } from "#berth/actors/limits";
import { startRuntime } from "#berth/actors/runtime";
import { evaluateTasks } from "#berth/actors/turn/evaluate";
import { machines } from "#berth/machines/index";
import { openStore } from "#berth/storage/actors/store";
import { connect } from "#berth/storage/connection";
import { Process, Timeline } from "../simulator/timeline.ts";

/** One actor of a chart on the real runtime and store, whose steps wait for the test's answers. */
export async function openStage({ machine, id, input, expand = (move) => [move] }) {
  // The others only have to be known, as receivers of its messages.
  const others = Object.keys(machines).map((name) => [name, createMachine({})]);
  const catalog = new Catalog({ ...Object.fromEntries(others), [machine.id]: machine });
  const database = await connect(":memory:");
  const timeline = new Timeline();
  const running = new Map();
  const hold =
    (step) =>
    (_input, { signal }) =>
      new Promise((resolve, reject) => {
        running.set(step, { resolve, reject });
        signal.addEventListener("abort", () => reject(signal.reason));
      });

  const consumers = [];
  const actors = await startRuntime({
    catalog,
    handlers: new Map([...catalog.steps].map(([lane, { src }]) => [lane, hold(src)])),
    store: await openStore(
      database,
      new Map([...catalog.machines.keys()].map((name) => [name, 1])),
    ),
    queue: {
      add: (key) => queueMicrotask(() => consumers[0](key)),
      consume: (onJob) => consumers.push(onJob),
    },
    evaluator: { evaluate: async (tasks) => evaluateTasks(catalog, tasks) },
    clock: new Process(timeline),
    random: () => 0,
    limits: defaultLimits,
    log: { warn() {}, error() {} },
  });
  const address = { machine: machine.id, id };
  const settled = async (promise, waitMs = 0) =>
    (await Promise.all([promise, timeline.advance(waitMs)]))[0];
  await settled(actors.create(address, input));

  return {
    view: () => settled(actors.get(address)),
    async play(move) {
      for (const { event, waitMs, step, output, error } of expand(move)) {
        if (error) running.get(step).reject(BerthError.from(error));
        else if (step) running.get(step).resolve(output);
        await settled(event && actors.send(address, event), waitMs);
      }
    },
    async close() {
      await settled(actors.close());
      await database.close();
    },
  };
}
