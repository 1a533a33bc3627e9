import { BerthError } from "berth-runtime/actors";
import { expect, test } from "vitest";
import { at, inState, manualWork, newFolder, open, start } from "./harness.ts";

const job = at("job");

test("a step is retried under one key, and its result is applied", async () => {
  const calls = [];
  const work = async (input, { key, attempt, address }) => {
    calls.push({ key, attempt, address });
    if (attempt < 3) throw new Error("flaky");
    return { echo: input };
  };
  const actors = await open({ work });
  await start(actors, job, "hello");
  expect((await actors.waitFor(job, inState("idle"))).context.results).toEqual([{ echo: "hello" }]);
  expect(calls).toEqual([1, 2, 3].map((attempt) => ({ key: calls[0].key, attempt, address: job })));

  await start(actors, job);
  await actors.waitFor(job, inState("idle"));
  expect(calls[3].key).not.toBe(calls[0].key);
});

test.each([
  ["an Error", () => Promise.reject(new Error("boom")), 3, { code: "internal", message: "boom" }],
  [
    "a BerthError",
    () => Promise.reject(new BerthError("no-ref", "No.", { details: { needs: "ref" } })),
    1,
    { code: "no-ref", message: "No.", details: { needs: "ref" } },
  ],
  ["an output that is not JSON", async () => new Set(), 1, { code: "not-durable" }],
])("%s reaches onError as a Failure", async (_name, handler, attempts, failure) => {
  let calls = 0;
  const actors = await open({ work: () => ++calls && handler() });
  await start(actors, job);
  expect((await actors.waitFor(job, inState("failed"))).context.error).toMatchObject(failure);
  expect(calls).toBe(attempts);
});

test("each attempt is aborted at its deadline", async () => {
  const { calls, work } = manualWork();
  const actors = await open({ work });
  await start(actors, at("hasty"));
  const { context } = await actors.waitFor(at("hasty"), inState("failed"));
  expect(context.error.code).toBe("step-timeout");
  expect(calls.map((call) => call.signal.reason.code)).toEqual(["step-timeout", "step-timeout"]);
});

test("leaving the state cancels the step, and its late result is dropped", async () => {
  const { calls, work } = manualWork({ obeysSignal: false });
  const actors = await open({ work });
  await start(actors, job);
  await expect.poll(() => calls).toHaveLength(1);
  await start(actors, job);
  expect(calls[0].signal.reason.code).toBe("step-cancelled");
  await expect.poll(() => calls).toHaveLength(2);
  calls[0].resolve("stale");
  calls[1].resolve("fresh");
  expect((await actors.waitFor(job, inState("idle"))).context.results).toEqual(["fresh"]);
});

test("a backlog keeps to its limit, holds up no other step, and all of it runs", async () => {
  const { calls, work: held } = manualWork();
  let [running, most, done] = [0, 0, 0];
  const work = async (input, context) => {
    if (context.address.machine === "job") return;
    most = Math.max(most, ++running);
    await (calls.length < 2 ? held(input, context) : new Promise(setImmediate));
    running--;
    done++;
  };
  const actors = await open({ work });
  const backlog = Array.from({ length: 2_200 }, (_, index) => at("narrow", `n${index}`));
  await Promise.all(backlog.map((address) => start(actors, address)));
  await start(actors, job);
  await actors.waitFor(job, inState("idle"));
  expect([running, done]).toEqual([2, 0]);

  for (const call of calls) call.resolve();
  await Promise.all(backlog.map((address) => actors.waitFor(address, inState("idle"))));
  expect([most, done]).toEqual([2, 2_200]);
});

test("a failure that the machine does not handle is parked, and can be retried", async () => {
  const data = newFolder();
  const careless = at("careless");
  const before = await open({ data, work: () => Promise.reject(new Error("disk on fire")) });
  await start(before, careless, "again");
  await expect.poll(() => before.parked()).toHaveLength(1);
  await before.close();

  const after = await open({ data });
  const [{ key, name, failure }] = await after.parked();
  expect([name, failure.message]).toEqual(["work", expect.stringContaining("disk on fire")]);
  expect(await after.get(careless)).toMatchObject({ value: "working", status: "active" });
  await after.retry(key);
  expect((await after.waitFor(careless, inState("idle"))).context.results).toEqual(["again"]);
  expect(await after.parked()).toEqual([]);
});

test("close hands a step over without using up an attempt, up to a bound", async () => {
  const data = newFolder();
  const { calls, work } = manualWork();
  for (let generation = 1; generation <= 27; generation++) {
    const actors = await open({ data, work });
    if (generation === 1) await start(actors, job, "long");
    await expect.poll(() => calls, { interval: 5 }).toHaveLength(generation);
    await actors.close();
  }
  expect(calls.map((call) => call.attempt)).toEqual([...Array(26).fill(1), 2]);
  const distinct = new Set(
    calls.map((call) => `${call.key} ${call.input} ${call.signal.reason.code}`),
  );
  expect([...distinct]).toEqual([`${calls[0].key} long closed`]);
});
