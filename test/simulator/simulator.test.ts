import { execFile } from "node:child_process";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";
import { describe, expect, test } from "vitest";
import { createMachine } from "xstate";
import { machines } from "#berth/machines/index";
import { sabotages } from "./sabotage.ts";
import { fleetSabotages } from "./scenarios/fleet/sabotage.ts";
import { requireScenarios, scenarios } from "./scenarios/index.ts";
import { describeFailure, simulate } from "./simulate.ts";
import { faultRates, seedsPerFlood } from "./world.ts";

async function pass(seed, options) {
  const result = await simulate(seed, options);
  if (result.failure) throw new Error(describeFailure(result.failure));
  return result;
}

async function traceOf(seed, options) {
  const lines = [];
  await simulate(seed, { ...options, trace: (line) => lines.push(line) });
  return lines.join("\n");
}

async function firstFailure(invariant, options) {
  for (let seed = 1; seed <= 500; seed++) {
    const { failure } = await simulate(seed, options);
    if (failure?.invariant === invariant) return failure;
    // If it fails without the sabotage too, the search would be long and tell nothing.
    if (failure?.invariant === "error") await pass(seed, { scenario: options.scenario });
  }
}

/** The states in which an actor waits for a step. */
const invokingStates = (node) => [
  ...(node.invoke.length > 0 ? [node.id] : []),
  ...Object.values(node.states).flatMap(invokingStates),
];

test("200 seeds keep every invariant, and seeds meet every fault and every hosted step", async () => {
  const states = Object.values(machines).flatMap(({ root }) => invokingStates(root));
  const unseen = new Set([...Object.keys(faultRates), "writes fenced", ...states]);
  const see = ({ counts, states }) => {
    for (const name of [...Object.keys(counts), ...states]) unseen.delete(name);
  };
  for (let seed = 1; seed <= 200; seed++) see(await pass(seed));
  // Any change to a machine deals its rarest states to other seeds.
  for (let seed = 201; seed <= 500 && unseen.size > 0; seed++) {
    see(await pass(seed, { scenario: "fleet" }));
  }
  expect([...unseen]).toEqual([]);
}, 240_000);

test.each(scenarios)("$name survives a crash at its commit boundaries", async ({ name }) => {
  // A run of the fleet has hundreds. The stride is odd, to crash both before and after a commit.
  const stride = name === "fleet" ? 41 : 1;
  let crashAt = 1;
  while ((await pass(4, { scenario: name, crashAt })).counts.generations > 1) crashAt += stride;
  expect(crashAt).toBeGreaterThan(Math.max(10, 3 * stride));
});

test("messages keep their order when a batch fails during a shutdown", async () => {
  let met = 0;
  for (let seed = 1; seed <= 60; seed++) {
    const { counts } = await pass(seed, { scenario: "courier" });
    if (counts["shutdown-before-commit"] && counts["write-failed"]) met++;
  }
  expect(met).toBeGreaterThan(3);
});

// Only one crash, since each restart reads a lane afresh and would hide one that fails to refill.
test.each(["courier", "alarm"])("%s works off more than a lane holds", async (scenario) => {
  const { counts } = await pass(seedsPerFlood, { scenario, crashAt: 6 });
  expect(counts).toMatchObject({ floods: 1, generations: 2 });
});

describe("a replay", () => {
  test.each(scenarios)("of $name gives the same trace, and another seed another", async (each) => {
    const options = { scenario: each.name };
    const trace = await traceOf(7, options);
    expect(await traceOf(8, options)).not.toBe(trace);
    expect(await traceOf(7, options)).toBe(trace);
  });

  test("from the command line gives that trace too", async () => {
    const main = fileURLToPath(new URL("./main.ts", import.meta.url));
    const args = ["--import", "tsx", main, "--seed", "7", "--scenario", "fleet"];
    const { stdout } = await promisify(execFile)(process.execPath, args);
    expect(stdout).toBe(`${await traceOf(7, { scenario: "fleet" })}\n`);
  });
});

test.each(Object.entries({ ...sabotages, ...fleetSabotages }))(
  "it fails when %s",
  async (_, sabotage) => {
    const { scenario, invariant } = sabotage;
    const failure = await firstFailure(invariant, { scenario, sabotage });
    expect(failure).toMatchObject({ invariant });
    const { seed } = failure;
    expect(describeFailure(failure)).toContain(
      `npm run simulate -- --seed ${seed} --scenario ${scenario}`,
    );
    expect(await traceOf(seed, { scenario, sabotage })).toContain(`VIOLATION ${invariant}`);
    await pass(seed, { scenario });
  },
);

test("a hosted machine without a scenario is refused by name", () => {
  expect(() => requireScenarios({ ...machines, newcomer: createMachine({}) })).toThrow(
    "No scenario plays newcomer.",
  );
});
