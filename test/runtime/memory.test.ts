import { getHeapSpaceStatistics } from "node:v8";
import { expect, onTestFinished, test, vi } from "vitest";
import { collectGarbage } from "#berth/workers/runtime/collect-garbage";
import { inLulls } from "#berth/workers/runtime/lulls";
import { systemClock } from "#berth/workers/runtime/system-clock";
import { TurnPool } from "#berth/workers/runtime/turn-pool";
import { fixture } from "../actors/harness.ts";

const megabyte = 1024 * 1024;

test("the process shrinks once after each growth, and never while it works", async () => {
  vi.useFakeTimers();
  onTestFinished(() => void vi.useRealTimers());
  const usage = { cpuMs: 0, bytes: 0 };
  const shrink = vi.fn(async () => {});
  const cancel = inLulls(systemClock, shrink, () => ({ ...usage }));
  const callsAfter = async (cpuMs, megabytes) => {
    usage.cpuMs += cpuMs;
    usage.bytes = megabytes * megabyte;
    await vi.advanceTimersByTimeAsync(3_000);
    return shrink.mock.calls.length;
  };

  expect(await callsAfter(100, 150)).toBe(0);
  expect(await callsAfter(10, 150)).toBe(1);
  // What could not be given back is not tried again.
  expect(await callsAfter(10, 155)).toBe(1);
  // Growth counts from the lowest point.
  expect(await callsAfter(10, 100)).toBe(1);
  expect(await callsAfter(10, 115)).toBe(2);

  shrink.mockImplementation(async () => cancel());
  expect(await callsAfter(10, 150)).toBe(3);
  expect(vi.getTimerCount()).toBe(0);
});

test("a collection gives back the young generation that a load has grown", async () => {
  const young = () =>
    getHeapSpaceStatistics().find(({ space_name }) => space_name === "new_space").space_size;
  const survivors = [];
  while (young() < 16 * megabyte) survivors.push(Array(100).fill(0));
  survivors.length = 0;
  await collectGarbage();
  expect(young()).toBeLessThan(4 * megabyte);
});

test("each thread of the pool gives back its garbage, and goes on serving", async () => {
  const pool = new TurnPool([fixture("machines.js").href], 2_000, console);
  onTestFinished(() => pool.close());
  await pool.warm();
  const youngUsed = () =>
    process.report.getReport().workers.map((one) => one.javascriptHeap.heapSpaces.new_space.used);
  await pool.collectGarbage();
  expect(youngUsed().map((bytes) => bytes < megabyte / 10)).toEqual([true, true]);
  expect(await pool.evaluate([])).toEqual([]);
});
