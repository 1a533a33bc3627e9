import fc from "fast-check";
import { expect, test } from "vitest";
import { createActor } from "xstate";
import { eventTypes, machines as randomMachines } from "./fixtures/random.js";
import { at, fixture, inState, manualWork, newFolder, open } from "./harness.ts";

const ordinary = { machines: fixture("ordinary.js") };
const variant = (name) => ({ machines: fixture(`variants.js?${name}`) });

test("random charts go through the same states as in plain XState, across restarts", async () => {
  const data = newFolder();
  const plain = Object.entries(randomMachines).map(([name, machine]) => ({
    address: at(name),
    actor: createActor(machine).start(),
  }));
  const types = fc.sample(fc.noBias(fc.constantFrom(...eventTypes)), { seed: 11, numRuns: 60 });
  const states = new Set();
  while (types.length > 0) {
    const actors = await open({ data, machines: fixture("random.js") });
    const comparisons = types.splice(0, 20).flatMap((type) =>
      plain.map(async ({ address, actor }) => {
        actor.send({ type });
        const { value, context, status } = actor.getSnapshot();
        const view = await actors.send(address, { type }, { input: {} });
        expect([view.value, view.context, view.status]).toEqual([value, context, status]);
        states.add(JSON.stringify([address.machine, value]));
      }),
    );
    await Promise.all(comparisons);
    await actors.close();
  }
  // The charts do move: on average, each is seen in over three states.
  expect(states.size).toBeGreaterThan(3 * plain.length);
});

test("a child machine keeps its timer, step and parent across a restart", async () => {
  const data = newFolder();
  const before = await open({ data, ...ordinary });
  await before.send(at("family"), { type: "go" }, { input: {} });
  await before.close();
  const after = await open({ data, ...ordinary });
  const { context } = await after.waitFor(at("family"), inState("home"));
  expect(context.notes).toEqual(["left", "arrived", 42]);
});

test("spawned children are found by reference and system id, and need no id", async () => {
  const actors = await open(ordinary);
  for (const type of ["second", "add", "stopFirst", "add", "stopFirst", "total", "crowd"]) {
    await actors.send(at("spawner"), { type }, { input: {} });
  }
  const { context } = await actors.waitFor(at("spawner"), (view) => view.context.notes.length > 3);
  expect(context.notes).toEqual([20, "a", "b", "c"]);
});

test("an inline promise is a step that is its own handler", async () => {
  const actors = await open(ordinary);
  await actors.create(at("inline"));
  expect((await actors.waitFor(at("inline"), inState("done"))).output).toBe(8);
});

test("delayed events fire in order after a restart, unless they are cancelled", async () => {
  const data = newFolder();
  const before = await open({ data, ...ordinary });
  const send = (event) => before.send(at("reminders"), event, { input: {} });
  const delays = { distant: 2 ** 40, last: 150, cancelled: 100, first: 50 };
  await Promise.all([
    ...Object.entries(delays).map(([text, delay]) => send({ type: "remind", text, delay })),
    send({ type: "forget", text: "cancelled" }),
  ]);
  await before.close();
  const after = await open({ data, ...ordinary });
  const view = await after.waitFor(at("reminders"), (each) => each.context.notes.includes("last"));
  expect(view.context.notes).toEqual(["first", "last"]);
});

test("no timer is lost or early behind more distant ones than memory holds", async () => {
  const actors = await open();
  const arm = (prefix, count, waitMs) =>
    Promise.all(
      Array.from({ length: count }, (_, index) =>
        actors.create(at("alarm", prefix + index), { waitMs: waitMs + (index % 300) }),
      ),
    );
  await arm("far", 4_500, 3_600_000);
  const near = await arm("near", 4_500, 500);
  const rung = await Promise.all(near.map((alarm) => actors.waitFor(alarm, inState("rung"))));
  const early = rung.filter(
    ({ updatedAt, context }) => updatedAt < context.armedAt + context.waitMs,
  );
  expect(early).toEqual([]);
  expect(await actors.list({ machine: "alarm", state: "rung", idPrefix: "far" })).toEqual([]);
});

test("a cycle of raised events fails its turn", async () => {
  const actors = await open({ ...ordinary, limits: { turnTimeoutMs: 30_000 } });
  const sent = actors.send(at("cycle"), { type: "again" }, { input: {} });
  await expect(sent).rejects.toThrow(/microsteps/);
});

test("an older snapshot is migrated once, and the older release is then refused", async () => {
  const data = newFolder();
  const first = await open({ data, ...variant("first") });
  for (const id of ["read", "sent"]) await first.create(at("note", id));
  await first.close();

  const second = await open({ data, ...variant("second") });
  await second.send(at("note", "sent"), { type: "add" });
  expect(await second.list({ machine: "note" })).toMatchObject([
    { seq: 2, value: "written", context: { lines: ["a", "b"] } },
    { seq: 3, value: "written", context: { lines: ["a", "b", "more"] } },
  ]);
  await second.close();
  await expect(open({ data, ...variant("first") })).rejects.toMatchObject({ code: "newer-data" });
});

test("a running step that a release dropped is parked, and not lost", async () => {
  const data = newFolder();
  const { calls, work } = manualWork();
  const steps = { job: { work, labour: work } };
  const first = await open({ data, steps, ...variant("work") });
  await first.create(at("job"));
  await first.close();
  const second = await open({ data, steps, ...variant("renamed") });
  await expect.poll(() => second.parked()).toHaveLength(1);
  const [{ key, failure }] = await second.parked();
  expect(failure.message).toContain('still runs "work"');
  await second.close();

  calls.length = 0;
  await (await open({ data, steps, ...variant("work") })).retry(key);
  await expect.poll(() => calls).toMatchObject([{ key }]);
});

test.each([
  ["callback", "not-durable", '"inner/ticker" in "outer"'],
  ["inlineSpawn", "not-durable", '"crib" of "nursery"'],
  ["noLogic", "invalid-machine", '"absent"'],
  ["notMachine", "invalid-machine", '"number"'],
  ["noExport", "invalid-machine", '"machines"'],
  ["badPolicy", "invalid-input", 'attempts of "work"'],
  ["renamed", "missing-handler", "job.labour"],
])("%s is refused at open, by name", async (name, code, words) => {
  const refusal = { code, message: expect.stringContaining(words) };
  await expect(open(variant(name))).rejects.toMatchObject(refusal);
});
