import { expect, test } from "vitest";
import { at, inState, newFolder, open } from "./harness.ts";

const counter = at("counter");
const add = { type: "add" };
const range = (length) => Array.from({ length }, (_, index) => index);
const codeOf = (promise) => promise.then(String, (error) => error.code);

test("create is idempotent, and send answers with the committed view", async () => {
  const actors = await open();
  expect(await actors.get(counter)).toBeUndefined();
  expect(await codeOf(actors.send(counter, add))).toBe("unknown-actor");
  const created = await actors.create(counter, { count: 5 });
  expect(created).toMatchObject({ seq: 1, value: { open: "even" }, tags: ["live"] });
  expect(await actors.create(counter, { count: 9 })).toEqual(created);

  expect(await actors.send(counter, add)).toMatchObject({ handled: true, context: { count: 6 } });
  expect(await actors.send(counter, { type: "other" })).toMatchObject({ seq: 3, handled: false });
  const stamped = await actors.send(counter, { type: "stamp" });
  expect(stamped.context.at).toBe(stamped.updatedAt);
  expect(await actors.send(counter, { type: "end" })).toMatchObject({ status: "done", output: 6 });
  expect(await actors.send(counter, add)).toMatchObject({ handled: false, output: 6 });
  expect(await actors.get(counter, { seq: 1 })).toEqual(created);
});

test("events sent at once are applied in order, and survive a restart", async () => {
  const data = newFolder();
  const ids = ["repo:acme/shop cli:fix", "'\"\\u0000 %_", "日本語 🚢", "007"];
  const before = await open({ data });
  const append = (id, value) =>
    before.send(at("counter", id), { type: "append", value }, { input: {} });
  const values = [...range(200), "\0\ud800"];
  const sent = Promise.all(values.flatMap((value) => ids.map((id) => append(id, value))));
  await before.close();
  await sent;
  expect(await codeOf(before.get(counter))).toBe("closed");

  const after = await open({ data });
  for (const id of ids) expect((await after.get(at("counter", id))).context.seen).toEqual(values);
});

test("a repeated key gets the first answer, in one batch and after a restart", async () => {
  const data = newFolder();
  const before = await open({ data });
  const send = (actors, key) => actors.send(counter, add, { key, input: {} });
  const [first, , repeat] = await Promise.all(["k", "other", "k"].map((key) => send(before, key)));
  expect(repeat).toEqual(first);
  await before.close();

  const after = await open({ data });
  expect(await send(after, "k")).toEqual(first);
  expect((await after.get(counter)).context.count).toBe(2);
});

test("waitFor sees a state that lasted for one event of a batch", async () => {
  const actors = await open();
  await actors.create(counter);
  const seen = actors.waitFor(counter, (view) => view.context.count === 3);
  await Promise.all(range(9).map(() => actors.send(counter, add)));
  expect((await seen).seq).toBe(4);
});

test("waitFor ends at its timeout, its signal, the actor's end and close", async () => {
  const actors = await open();
  await actors.create(counter);
  const never = (options, address = counter) => actors.waitFor(address, inState("never"), options);
  expect(await codeOf(never({ timeoutMs: 5 }))).toBe("wait-timeout");
  await expect(never({ signal: AbortSignal.timeout(5) })).rejects.toThrow(/timeout/);
  const waits = [codeOf(never()), codeOf(never({}, at("counter", "unborn")))];
  await actors.send(counter, { type: "end" });
  await actors.close();
  expect(await Promise.all(waits)).toEqual(["actor-done", "closed"]);
});

test("subscribe replays the log, follows without a gap, and ends with the actor", async () => {
  const actors = await open();
  await actors.create(counter);
  await Promise.all(range(300).map(() => actors.send(counter, add)));
  const collect = async (options) => {
    const entries = [];
    for await (const entry of actors.subscribe(counter, options)) entries.push(entry);
    return entries;
  };
  expect(await collect({ signal: AbortSignal.timeout(5) })).toEqual([]);
  const [all, fresh] = [collect({ after: 0 }), collect()];
  await actors.send(counter, add);
  await actors.send(counter, { type: "end" });
  expect((await all).map((entry) => entry.seq - 1)).toEqual(range(303));
  expect((await all)[7]).toMatchObject({ event: add, view: { seq: 8, context: { count: 7 } } });
  expect((await fresh).map((entry) => entry.event.type)).toEqual(["add", "end"]);
});

test("every event of a long, interleaved log is found, from any point", async () => {
  const data = newFolder();
  const addresses = [at("counter", "a"), at("counter", "b")];
  for (const _ of ["a first generation", "a second"]) {
    const actors = await open({ data });
    for (let round = 0; round < 10; round++) {
      const burst = Array.from({ length: 15 }, () => addresses).flat();
      await Promise.all(
        burst.map((to) => actors.send(to, { type: "add", amount: 1 }, { input: {} })),
      );
    }
    await actors.close();
  }

  const actors = await open({ data });
  const [address] = addresses;
  const all = Array.from({ length: 301 }, (_, index) => index + 1);
  for (const seq of all)
    expect(await actors.get(address, { seq })).toMatchObject({ ...address, seq });
  for (const after of [0, 63, 64, 65, 172, 300]) {
    const seen = [];
    for await (const { seq } of actors.subscribe(address, { after })) {
      if (seen.push(seq) && seq === 301) break;
    }
    expect(seen).toEqual(all.slice(after));
  }
});

test("list pages by state, tag and prefix", async () => {
  const actors = await open();
  for (const id of ["a%1", "a1", "a2", "a🚢", "b1"]) await actors.create(at("counter", id));
  await actors.create(at("job", "a3"));
  await actors.send(at("counter", "a2"), { type: "flip" });
  await actors.send(at("counter", "b1"), { type: "end" });
  const ids = async (query) =>
    (await actors.list({ machine: "counter", ...query })).map((view) => view.id);

  expect(await ids({ idPrefix: "a" })).toEqual(["a%1", "a1", "a2", "a🚢"]);
  expect(await ids({ idPrefix: "a%" })).toEqual(["a%1"]);
  expect(await ids({ state: "open", after: "a%1", limit: 2 })).toEqual(["a1", "a2"]);
  expect(await ids({ state: "open.even" })).toEqual(["a%1", "a1", "a🚢"]);
  expect(await ids({ state: "open", tag: "odd" })).toEqual(["a2"]);
  expect(await ids({ tag: "live", idPrefix: "b" })).toEqual([]);
});

test("old events leave the log, and the actor stays", async () => {
  const data = newFolder();
  const before = await open({ data });
  await Promise.all(range(2_500).map(() => before.send(counter, add, { input: {} })));
  await before.close();

  const after = await open({ data, limits: { retainedEvents: 10 } });
  await expect.poll(() => codeOf(after.get(counter, { seq: 2_491 }))).toBe("event-expired");
  expect((await after.get(counter, { seq: 2_492 })).context.count).toBe(2_491);
  const replay = after.subscribe(counter, { after: 0 })[Symbol.asyncIterator]();
  expect(await codeOf(replay.next())).toBe("event-expired");
  await after.close();

  const later = await open({ data, limits: { eventRetentionMs: 1 } });
  await expect.poll(() => codeOf(later.get(counter, { seq: 2_500 }))).toBe("event-expired");
  expect((await later.send(counter, add)).context.count).toBe(2_501);
});

test("a full mailbox refuses more, and loses none that it took", async () => {
  const actors = await open({ limits: { mailboxSize: 3, waitingEvents: 4 } });
  const send = (id) => actors.send(at("counter", id), add, { input: {} });
  const answers = [..."aaaabc"].map((id) =>
    send(id).then(
      (view) => view.seq,
      (error) => error.code,
    ),
  );
  expect(await Promise.all(answers)).toEqual([2, 3, 4, "mailbox-full", 2, "overloaded"]);
  expect((await send("a")).seq).toBe(5);
});

test("bad input is refused by name, and changes nothing", async () => {
  const actors = await open();
  await actors.create(counter);
  const circular = { type: "add" };
  circular.self = circular;
  const refusals = [
    [actors.send(at("countr"), add), "unknown-machine", /counter/],
    [actors.send(at("counter", "a\0b"), add), "invalid-input", /id/],
    [actors.send(counter, "add"), "invalid-input", /type/],
    [actors.send(counter, { type: "xstate.done.actor.work" }), "invalid-input", /type/],
    [actors.send(counter, { ...add, on: [new Date()] }), "not-durable", /event\.on\.0 .* Date/],
    [actors.send(counter, circular), "not-durable", /circular/],
    [actors.send(counter, { ...add, text: "x".repeat(5e6) }), "too-large", /limit/],
    [actors.list({ machine: "counter", limit: 0 }), "invalid-input", /limit/],
  ].map(([call, code, message]) =>
    expect(call).rejects.toMatchObject({ code, message: expect.stringMatching(message) }),
  );
  await Promise.all(refusals);
  expect((await actors.get(counter)).seq).toBe(1);
});

test.each([
  ["throw", "turn-failed", /JSON/],
  ["refuse", "not-now", /later/],
  ["refuseOddly", "not-durable", /details\.size/],
  ["keepMap", "not-durable", /context\.index\.byName .* Map/],
  ["spin", "turn-aborted", /over 400 ms/],
  ["exit", "turn-aborted", /exited/],
])("the turn for %s fails alone", async (type, code, message) => {
  const actors = await open({ limits: { turnTimeoutMs: 400 } });
  const send = (id, event) => actors.send(at("counter", id), event, { input: {} });
  const batch = [
    send("a", add),
    send("b", add),
    send("b", { type }),
    send("b", add),
    send("c", add),
  ];
  const answers = await Promise.allSettled(batch);
  expect(answers.map(({ value }) => value?.context.count)).toEqual([1, 1, undefined, 2, 1]);
  expect(answers[2].reason).toMatchObject({ code, message: expect.stringMatching(message) });
});

test("messages between actors arrive once and in order, past a lane's window", async () => {
  const actors = await open();
  const to = at("counter", "receiver");
  const tell = (event) =>
    actors.send(counter, { type: "tell", to, event, input: {} }, { input: {} });
  const events = range(5_000).map((value) => (value % 50 ? add : { type: "append", value }));
  await Promise.all(events.map(tell));
  const { context } = await actors.waitFor(to, (view) => view.seq === 5_001);
  expect(context).toEqual({ count: 4_900, seen: range(100).map((index) => index * 50) });
});

test("a message to a missing actor is parked until it is retried", async () => {
  const actors = await open();
  const to = at("counter", "late");
  await actors.send(counter, { type: "tell", to, event: add }, { input: {} });
  await expect.poll(() => actors.parked()).toHaveLength(1);
  const [parked] = await actors.parked();
  expect(parked).toMatchObject({
    kind: "message",
    address: to,
    failure: { code: "unknown-actor" },
  });
  await actors.create(to);
  await actors.retry(parked.key);
  await actors.waitFor(to, (view) => view.context.count === 1);
  expect(await codeOf(actors.retry(parked.key))).toBe("not-parked");
});
