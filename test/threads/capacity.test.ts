import { execFileSync } from "node:child_process";
import { readdirSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { processesUsing, until } from "../support/berth.ts";
import { makeRepository } from "../support/repository.ts";
import { useBerth } from "../support/use-berth.ts";

const env = { BERTH_SPARES: "0", BERTH_ACTIVE_THREADS: "2", BERTH_SLOT_WAIT_MS: "300" };
const berth = await useBerth({ env });
const resource = await berth.onboard(makeRepository().path);
const [ann, bob, cyd, dee] = ["ann", "bob", "cyd", "dee"].map((name) =>
  berth.thread(resource, `test:${name}`),
);

const debug = (op, more = {}) => berth.client.debug({ op, resource, ...more });
const holders = async () =>
  Object.fromEntries((await debug("workload")).slots.map(({ threadKey, why }) => [threadKey, why]));
const rowOf = async ({ threadKey }) =>
  (await debug("threads")).threads.find((row) => row.threadKey === threadKey);
const soon = (probe) => expect.poll(probe);

test("threads that do nothing lock nobody out, and the idlest sandbox makes way", async () => {
  await ann.attach();
  await ann.write("note", "mine");
  await bob.attach();
  await cyd.attach({ refHint: "main", runId: "one" });
  await soon(() => rowOf(ann)).toMatchObject({ asleep: true });
  expect(await holders()).toEqual({ "test:cyd": "run" });
});

test("runs and commands hold the slots, also after kill -9, and one more is refused by name", async () => {
  const command = "touch began; until [ -e go ]; do sleep 0.2; done";
  void bob.exec(command).catch(() => {});
  await until(() => bob.read("began").catch(() => false));
  expect(await debug("stop-container")).toMatchObject({
    threads: [
      { threadKey: "test:bob", action: "kept" },
      { threadKey: "test:cyd", action: "stopped" },
    ],
  });

  await berth.kill();
  await berth.start();
  expect(await holders()).toEqual({ "test:bob": "command", "test:cyd": "run" });
  expect(await berth.call("/attach", { ...dee.call, refHint: "main" })).toMatchObject({
    status: 429,
    body: { code: "resident-full", error: expect.stringMatching(/test:cyd \(run\)/) },
  });
  await expect(ann.exec("true")).rejects.toMatchObject({ code: "resident-full" });

  await bob.write("go", "");
  await soon(holders).toEqual({ "test:cyd": "run" });
  expect(await ann.sh("cat note")).toBe("mine");
});

test("a run ends at its deadline or a higher fence, and only its owner can end it", async () => {
  const deadline = (runId, remainingMs) =>
    berth.call("/run-deadline", { ...cyd.call, runId, remainingMs });
  expect(await deadline("other", 0)).toMatchObject({ status: 409, body: { code: "stale-run" } });
  expect(await cyd.detach({ runId: "other", force: true })).toMatchObject({
    released: false,
    reason: expect.stringMatching(/^run-held/),
  });
  await deadline("one", 200);
  await soon(holders).toEqual({});

  await deadline("one", 60_000);
  await debug("backdate-thread", { threadKey: cyd.threadKey, days: 8 });
  const kept = { threadKey: cyd.threadKey, action: "kept", reason: "run-held" };
  expect((await debug("sweep-now")).threads).toContainEqual(expect.objectContaining(kept));
  await cyd.attach({ reuse: true, fence: 5 });
  expect(await holders()).toEqual({});
});

test("a new thread goes to the least loaded resident, and no thread moves", async () => {
  await berth.client.reconfigure({ resource, residents: 2 });
  expect(await dee.attach()).toMatchObject({ resident: 2 });
  await berth.client.reconfigure({ resource, residents: 1 });
  expect(await dee.attach()).toMatchObject({ resident: 2, recreated: false });
  await dee.detach();
  await berth.client.reconfigure({ resource, residents: 3 });
  await cyd.detach();
  expect(await cyd.attach()).toMatchObject({ resident: 1, recreated: true });
  await berth.client.reconfigure({ resource, residents: 1 });
  expect(await dee.attach()).toMatchObject({ resident: 1, recreated: true });
});

test("left alone, sandboxes stop and clean workspaces go, but not under a background process", async () => {
  await ann.sh("sleep 600 >/dev/null 2>&1 &");
  await berth.kill("SIGTERM");
  Object.assign(berth.env, {
    BERTH_SANDBOX_IDLE_MS: "300",
    BERTH_CLEAN_IDLE_MS: "600",
    BERTH_SWEEP_RETRY_MS: "600",
    BERTH_SLOT_WAIT_MS: "240000",
  });
  await berth.start();
  for (const thread of [ann, bob]) await thread.attach({ reuse: true });
  // One that made way for those has learned the new settings by that, and may be gone already.
  for (const thread of [cyd, dee]) {
    await thread.attach({ reuse: true }).catch(({ code }) => expect(code).toBe("needs-recreate"));
  }

  for (const thread of [cyd, dee]) {
    await soon(() => rowOf(thread)).toMatchObject({ evicted: true, evictedWhy: "idle" });
  }
  await until(async () => {
    const { context, tags } = await berth.client.actor({
      machine: "binding",
      id: `${resource} test:bob`,
    });
    return context.holdsWork && tags.includes("asleep");
  });
  expect(readdirSync(join(berth.data, "layers"))).toHaveLength(2);
  expect(await ann.sh("pkill -x sleep && echo ran")).toBe("ran");
  await soon(() => processesUsing(join(berth.data, "layers"))).toEqual([]);
});

test("a layer that cannot be deleted fails no detach, and the watchdog removes it later", async () => {
  const layers = join(berth.data, "layers");
  // Permissions do not stop root.
  const [program, forbid, allow] =
    process.geteuid() === 0 ? ["chattr", "+i", "-i"] : ["chmod", "u-w", "u+w"];
  execFileSync(program, [forbid, layers]);
  const detached = await bob.detach().finally(() => execFileSync(program, [allow, layers]));
  expect(detached).toMatchObject({ released: true, salvaged: expect.any(String) });
  expect(readdirSync(layers)).toHaveLength(2);

  expect((await debug("run-watchdog")).findings.join()).toContain("Removed the stray layer");
  expect(readdirSync(layers)).toHaveLength(1);
});

test("a salvage that failed is tried again, with no call", async () => {
  const archives = join(berth.data, "archives");
  rmSync(archives, { recursive: true });
  writeFileSync(archives, "in the way");
  expect((await ann.detach({ force: true })).reason).toMatch(/^salvage-failed/);
  rmSync(archives);
  const salvaged = await until(async () => (await rowOf(ann)).salvaged);
  await ann.attach({ restore: salvaged, runId: "stays" });
  expect(await ann.sh("cat note")).toBe("mine");
});

test("an attach that waits for a slot through a rebuild gets the new snapshot", async () => {
  const commands = { build: "date +%s%N > built" };
  const other = makeRepository({ ".gitignore": "built\n" });
  const resource = await berth.onboard(other.path, { commands });
  const [one, two, waiter] = [1, 2, 3].map(() => berth.thread(resource));
  for (const thread of [one, two]) {
    await thread.attach({ refHint: "main", runId: "run" });
    await berth.call("/run-deadline", { ...thread.call, runId: "run", remainingMs: 600_000 });
  }

  // The attach fetches a branch that the mirror lacks, which shows that it has been planned.
  other.commitOn("late", {});
  const waiting = waiter.attach({ refHint: "late", runId: "run" });
  const mirror = join(berth.data, "mirrors", resource.slice(5).replace("/", "+"));
  await until(() => execFileSync("git", ["-C", mirror, "for-each-ref"]).includes("late"));
  await berth.client.rebuild({ resource });
  await berth.settled(resource);
  const old = await one.sh("cat built");
  await one.detach();
  await waiting;
  expect(await waiter.sh("cat built")).not.toBe(old);
});
