import { expect, test } from "vitest";
import { residentHandlers } from "#berth/workers/steps/resident";

test.each([
  { threads: [], slots: [], removal: "all files" },
  { threads: ["t:1"], slots: [], removal: "unused trees" },
  { threads: [], slots: [{ why: "op" }], removal: "unused trees" },
])("a discard beside $threads and $slots removes $removal", async ({ threads, slots, removal }) => {
  const removals = [];
  const runner = {
    dropSpares() {},
    snapshots: { prune: () => removals.push("unused trees") },
    provisioner: { removeFiles: () => removals.push("all files") },
  };
  const bindings = { holding: () => threads, workload: () => slots };
  const { discard } = residentHandlers(runner, Promise.resolve({ bindings }));
  await discard({ resource: "repo:a/b" }, new AbortController());
  expect(removals).toEqual([removal]);
});
