import { mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { dataLayout, entryOf } from "#berth/storage/data-layout";
import { memoryRefusal } from "#berth/workers/runner/capacity/decide";
import { Capacity } from "#berth/workers/runner/capacity/index";
import { Admission } from "#berth/workers/threads/admission";
import { scratch } from "../support/repository.ts";

const mb = 1024 * 1024;
const resource = "repo:a/b";

function open(options = {}) {
  const layout = dataLayout(scratch());
  for (const folder of Object.values(layout)) mkdirSync(folder, { recursive: true });
  const roomy = { attachMemoryPercent: 100, commandMemoryPercent: 100, diskReserveMb: 0 };
  const fill = (folder: string, megabytes: number) => {
    mkdirSync(folder, { recursive: true });
    writeFileSync(join(folder, "file"), Buffer.alloc(megabytes * mb, 1));
  };
  return { layout, fill, capacity: new Capacity(layout, { ...roomy, ...options }) };
}

const refusal = (code: string, setting: string) => ({
  code,
  message: expect.stringContaining(setting),
});

test("memory refuses from its percentage on, attaches and commands apart", async () => {
  const at = (usedBytes: number) => memoryRefusal({ usedBytes, totalBytes: 1000 }, "attach", 80);
  expect([at(799), at(800)?.code]).toEqual([undefined, "memory-pressure"]);

  const { capacity } = open({ attachMemoryPercent: 0 });
  await expect(capacity.admitAttach({ resource, diskBudgetMb: null })).rejects.toMatchObject(
    refusal("memory-pressure", "attachMemoryPercent"),
  );
  expect(() => capacity.admitCommand()).not.toThrow();
  expect(() => open({ commandMemoryPercent: 0 }).capacity.admitCommand()).toThrow(
    "commandMemoryPercent",
  );
  const hasRoom = [capacity.hasMemoryForSpare(0), open().capacity.hasMemoryForSpare(0)];
  expect([...hasRoom, open().capacity.hasMemoryForSpare(1e6)]).toEqual([false, true, false]);
});

test.each([
  [0, []],
  [1, ["spares"]],
  [2, ["spares", "idle sandbox"]],
])("memory that is short by %i sandboxes costs %j", async (shortBy, cost) => {
  const freed = [];
  const capacity = {
    admitCommand() {
      if (freed.length < shortBy)
        throw memoryRefusal({ usedBytes: 1, totalBytes: 1 }, "command", 90);
    },
  };
  const runner = { capacity, shedSpares: async () => freed.push("spares") };
  const actors = { rest: async (thread) => freed.push(thread) };
  await new Admission({ runner }, actors, { takeUnused: () => ["idle sandbox"] }).admitCommand();
  expect(freed).toEqual(cost);
});

test("the host's reserve refuses attaches, and no command", async () => {
  const { capacity } = open({ diskReserveMb: 2 ** 32 });
  await expect(capacity.admitAttach({ resource, diskBudgetMb: null })).rejects.toMatchObject(
    refusal("disk-pressure", "diskReserveMb"),
  );
  expect(await capacity.shortfall()).toBeGreaterThan(0);
  expect(() => capacity.admitCommand()).not.toThrow();
});

test("a budget counts what is there and what is promised, and sees at once what was freed", async () => {
  const { capacity, layout, fill } = open();
  const repository = { resource, diskBudgetMb: 10 };
  const layer = `${entryOf(layout.layers, resource)}@1`;
  fill(entryOf(layout.mirrors, resource), 2);
  fill(entryOf(layout.archives, resource), 9);
  fill(`${entryOf(layout.layers, `${resource}c`)}@1`, 9);

  const work = async () => "done";
  const both = await Promise.allSettled(
    [5, 5].map((n) => capacity.spend(repository, n * mb, work)),
  );
  expect(both).toMatchObject([
    { value: "done" },
    { reason: refusal("disk-pressure", "diskBudgetMb") },
  ]);

  await capacity.spend(repository, 7 * mb, async () => fill(layer, 8));
  await expect(capacity.admitAttach(repository)).rejects.toMatchObject({ code: "disk-pressure" });
  const { mirror, workspaces, salvages } = await capacity.measure(repository);
  expect([mirror, workspaces, salvages].map((bytes) => Math.round(bytes / mb))).toEqual([2, 8, 9]);
  fill(layer, 0);
  expect(await capacity.shortfall(repository)).toBe(0);
});

test("work that outgrows the budget is cancelled, also a clone that is still arriving", async () => {
  const { capacity, layout, fill } = open();
  const job = { key: "k", signal: new AbortController().signal };
  let seen: AbortSignal | undefined;
  const cloning = capacity.watch({ resource, diskBudgetMb: 1 }, job, ({ signal }) => {
    seen = signal;
    fill(`${entryOf(layout.scratch, resource)}@draft`, 2);
    return new Promise(() => {});
  });
  await expect(cloning).rejects.toMatchObject(refusal("disk-pressure", "diskBudgetMb"));
  expect(seen?.aborted).toBe(true);
  await capacity.checkSpent({ resource, diskBudgetMb: 3 });
});
