import { afterEach, beforeEach, expect, test, vi } from "vitest";
import { systemClock } from "#berth/workers/runtime/system-clock";
import { Slots } from "#berth/workers/threads/slots";

const resource = "repo:a/b";
const options = { activeThreads: 16, slotWaitMs: 10_000, sandboxIdleMs: 600_000 };
const thread = (n) => ({ resource, threadKey: `t:${n}` });
const range = (count) => Array.from({ length: count }, (_, n) => n);
let slots: Slots;

beforeEach(() => {
  vi.useFakeTimers();
  slots = new Slots(options, systemClock);
});
afterEach(() => vi.useRealTimers());

function runs(count, endsAt) {
  for (const n of range(count)) {
    const run = { id: `run-${n}`, endsAt: endsAt(n) };
    slots.note({ ...thread(n), resident: 1, workspace: {}, run, usedAt: Date.now() });
  }
}

test("a burst goes through 16 at a time, in order", async () => {
  const order = [];
  let [active, most] = [0, 0];
  const work = range(100).map(async (n) => {
    const leave = await slots.take(thread(n), 1, "command");
    order.push(n);
    most = Math.max(most, ++active);
    await new Promise((done) => setTimeout(done, 100 + ((n * 37) % 200)));
    active--;
    leave();
  });
  await vi.runAllTimersAsync();
  await Promise.all(work);
  expect({ order, most }).toEqual({ order: range(100), most: 16 });
});

test("a thread's calls share its slot, and other residents have their own", async () => {
  runs(16, () => null);
  const waiting = slots.take(thread("late"), 1, "attach").catch((error) => error);
  await slots.take(thread(3), 1, "command");
  await slots.take(thread("elsewhere"), 2, "attach");
  await vi.advanceTimersByTimeAsync(options.slotWaitMs);
  const { code, message, details } = await waiting;
  expect(code).toBe("resident-full");
  expect(message).toContain("t:2 (run), t:3 (command)");
  expect(details.holders).toHaveLength(16);
});

test("a waiter gets the slot at a run's deadline, and a silent run gives its up when idle", async () => {
  runs(16, (n) => (n === 0 ? Date.now() + 500 : n === 1 ? Date.now() + 3_600_000 : null));
  const admitted = vi.fn((leave) => leave());
  slots.take(thread("late"), 1, "attach").then(admitted);
  await vi.advanceTimersByTimeAsync(499);
  expect(admitted).not.toHaveBeenCalled();
  await vi.advanceTimersByTimeAsync(1);
  expect(admitted).toHaveBeenCalled();
  await vi.advanceTimersByTimeAsync(options.sandboxIdleMs);
  expect(slots.workload(resource)).toMatchObject([{ threadKey: "t:1", runId: "run-1" }]);
});

test("a line that could not be served in time is refused at once", async () => {
  runs(16, () => null);
  for (const n of range(1024)) slots.take(thread(`w${n}`), 1, "attach").catch(() => {});
  await expect(slots.take(thread("last"), 1, "attach")).rejects.toMatchObject({
    code: "resident-full",
  });
});

test("threads are spread over a pool, and the idlest sandboxes make way", async () => {
  const stopped = [];
  for (const n of range(36)) {
    const resident = slots.leastLoaded(resource, [1, 2]);
    (await slots.take(thread(n), resident, "attach"))();
    slots.noteSandbox(thread(n), true);
    stopped.push(...slots.takeSurplus(resource, resident).map(({ threadKey }) => threadKey));
    vi.advanceTimersByTime(1);
  }
  expect(stopped).toEqual(["t:0", "t:1", "t:2", "t:3"]);
});
