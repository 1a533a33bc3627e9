import { expect, test } from "vitest";
import { at, inState, newFolder, open, start } from "./harness.ts";

const times = (length, make) => Promise.all(Array.from({ length }, (_, index) => make(index)));
const sender = (actors) => (id, event) => actors.send(at("counter", id), event, { input: {} });

test("large actors, in memory or not, leave room in the batches for a small one", async () => {
  const data = newFolder();
  const large = ["a", "b", "c", "d"];
  const first = await open({ data });
  await Promise.all(large.map((id) => sender(first)(id, { type: "grow" })));
  await first.close();

  const send = sender(await open({ data }));
  const order = [];
  const add = (id) =>
    send(id, { type: "add" }).then(({ context }) => order.push([id, context.count]));
  await Promise.all([...large.map((id) => times(4, () => add(id))), add("small")]);
  expect(
    order
      .filter(([, count]) => count === 4)
      .map(([id]) => id)
      .sort(),
  ).toEqual(large);
  expect(order.findIndex(([id]) => id === "small")).toBeLessThan(order.length - 1);
});

test("an actor that keeps running away does not hold up the messages of others", async () => {
  const actors = await open({ limits: { turnTimeoutMs: 400 } });
  const tell = (id, type) =>
    sender(actors)("teller", { type: "tell", to: at("counter", id), event: { type }, input: {} });
  await times(600, () => tell("runaway", "spin"));
  await tell("other", "add");
  // One timeout for each would take four minutes.
  await actors.waitFor(at("counter", "other"), ({ context }) => context.count === 1);

  const parked = () => actors.parked({ limit: 1000 });
  await expect.poll(parked).toHaveLength(600);
  await actors.discard((await parked())[0].key);
  expect(await parked()).toHaveLength(599);
});

test("a timer that fell due while nothing ran comes before the next event", async () => {
  const data = newFolder();
  const first = await open({ data });
  const { updatedAt } = await first.create(at("alarm"), { waitMs: 300 });
  await first.close();
  await expect.poll(() => Date.now(), { timeout: 5000 }).toBeGreaterThan(updatedAt + 300);
  const answer = await (await open({ data })).send(at("alarm"), { type: "disarm" });
  expect(answer).toMatchObject({ value: "rung", handled: false });
});

test("onError sees an error's own fields", async () => {
  const work = async () => {
    throw Object.assign(new RangeError("Gone"), { status: 404, socket: new Map() });
  };
  const actors = await open({ work });
  await start(actors, at("job"));
  const { context } = await actors.waitFor(at("job"), inState("failed"));
  expect(context.error).toEqual({
    code: "internal",
    name: "RangeError",
    message: "Gone",
    status: 404,
  });
});

test("an event cannot pass for a reference to a child", async () => {
  const sent = sender(await open())("one", { type: "append", value: { xstate$$ref: 1 } });
  await expect(sent).rejects.toMatchObject({ code: "not-durable" });
});
