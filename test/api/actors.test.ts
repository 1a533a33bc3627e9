import { fileURLToPath } from "node:url";
import { expect, test } from "vitest";
import { useBerth } from "../support/use-berth.ts";

const machines = fileURLToPath(new URL("./hosted-machines.js", import.meta.url));
const berth = await useBerth({ env: { BERTH_MACHINES: machines } });
const { client } = berth;

function order(id: string, input = {}) {
  const address = { machine: "order", id };
  return {
    address,
    send: (type: string, key?: string) => client.send({ ...address, event: { type }, key, input }),
    reaches: (state: string) => client.wait({ ...address, state }),
  };
}

test("a hosted machine takes events once, and shows its past", async () => {
  const { address, send, reaches } = order("a/b ü");
  expect(await send("add", "first")).toMatchObject({
    seq: 2,
    context: { items: 1 },
    handled: true,
  });
  await send("add");
  expect(await send("add", "first")).toMatchObject({ seq: 2, context: { items: 1 } });
  expect(await send("unheard-of")).toMatchObject({ handled: false });
  await send("pay");
  expect(await reaches("paid")).toMatchObject({ status: "done", context: { items: 2 } });

  expect(await client.actor({ ...address, seq: 2 })).toMatchObject({ context: { items: 1 } });
  const seen = [];
  for await (const logged of client.events({ ...address, after: 3 }))
    seen.push(logged.seq ?? logged.type);
  expect(seen).toEqual([4, 5, 6, "done"]);
});

test("actors are listed by state, in pages", async () => {
  for (const id of ["list-1", "list-2", "list-3"]) await order(id).send("add");
  const query = { machine: "order", state: "open", limit: 2 };
  const first = await client.actors(query);
  const second = await client.actors({ ...query, after: first.next });
  expect([...first.actors, ...second.actors].map(({ id }) => id)).toEqual([
    "list-1",
    "list-2",
    "list-3",
  ]);
  expect(second.next).toBeUndefined();
});

test("an operator sees steps that ran out of retries, and retries them", async () => {
  const [handled, unhandled] = ["handled", "unhandled"].map((id) => order(id, { failures: 2 }));
  await Promise.all([handled.send("pay"), unhandled.send("payBlindly")]);
  await handled.reaches("declined");
  await expect.poll(async () => (await client.failures()).failures).toHaveLength(2);

  const first = await client.failures({ limit: 1 });
  const second = await client.failures({ limit: 1, after: first.next });
  const failure = { code: "internal", message: "The bank is closed" };
  const found = [...first.failures, ...second.failures];
  expect(found).toMatchObject([
    { address: unhandled.address, name: "charge", failure, parked: true },
    { address: handled.address, name: "charge", failure, parked: false },
  ]);
  expect(await client.failures({ after: second.next })).toEqual({ failures: [] });

  for (const { key } of found) await client.retry({ key });
  await Promise.all([handled.reaches("paid"), unhandled.reaches("paid")]);
  await expect(client.retry({ key: found[0].key })).rejects.toMatchObject({ code: "not-parked" });
  await expect(client.retry({ key: found[1].key })).rejects.toMatchObject({
    code: "not-retryable",
  });
});

const add = { machine: "order", id: "bad", event: { type: "add" }, input: {} };

test.each([
  ["/actors/send", { ...add, machine: "binding" }, 403, "forbidden"],
  ["/actors/send", { ...add, machine: "toString" }, 404, "unknown-machine"],
  ["/actors/send", { ...add, id: "missing", input: undefined }, 404, "unknown-actor"],
  ["/actors/send", { ...add, id: "" }, 400, "invalid-input"],
  ["/actors/send", { ...add, event: { type: "xstate.done.actor.x" } }, 400, "invalid-input"],
  [
    "/actors/send",
    { ...add, input: JSON.parse("[".repeat(200) + "]".repeat(200)) },
    400,
    "not-durable",
  ],
  ["/actors/send", { ...add, event: { type: "refuse" } }, 422, "out-of-stock"],
  ["/actors/wait", { ...add, state: "paid", timeoutMs: 10 }, 408, "wait-timeout"],
  ["/actors/get?machine=order&id=missing", undefined, 404, "unknown-actor"],
  ["/actors?machine=order&limit=many", undefined, 400, "bad-request"],
])("%s refuses bad input %#", async (path, body, status, code) => {
  expect(await berth.call(path, body)).toMatchObject({ status, body: { code } });
});
