import { execFileSync } from "node:child_process";
import { once } from "node:events";
import { mkdirSync, readdirSync, realpathSync, rmSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { until } from "../support/berth.ts";
import { makeRepository } from "../support/repository.ts";
import { useBerth } from "../support/use-berth.ts";

const berth = await useBerth({ env: { BERTH_SPARES: "0" } });
const repo = makeRepository({ version: "1", ".gitignore": "out/\n" });
const resource = await berth.onboard(repo.path, {
  commands: { build: "mkdir -p out && cp version out/" },
});
const [clean, dirty] = ["clean", "dirty"].map((name) => berth.thread(resource, `test:${name}`));

const debug = (op, more = {}) => berth.client.debug({ op, resource, ...more });
const backdate = ({ threadKey }, days) => debug("backdate-thread", { threadKey, days });
const byThread = ({ threads }) => Object.fromEntries(threads.map((row) => [row.threadKey, row]));

async function layerOf({ threadKey }) {
  const { context } = await berth.client.actor({
    machine: "binding",
    id: `${resource} ${threadKey}`,
  });
  return realpathSync(join(berth.data, "workspaces", context.workspace.id));
}

test("a clean workspace moves to a newer snapshot, and one with work stays on its own", async () => {
  await Promise.all([clean.attach({ refHint: "main", refByDefault: true }), dirty.attach()]);
  await clean.exec("echo once >> ~/log", { execId: "once" });
  await dirty.write("note", "mine");
  const sha = repo.commit({ version: "2" });
  await debug("refresh-now");
  await until(async () => (await berth.client.status({ resource })).snapshot.sha === sha);

  expect(await clean.attach({})).toMatchObject({ sha, built: true, recreated: false });
  await clean.exec("echo once >> ~/log", { execId: "once" });
  expect(await clean.sh("git status --short; cat out/version ~/log")).toBe("2once");
  expect(await dirty.attach({})).toMatchObject({ sha: repo.sha, recreated: false });
  expect(await dirty.sh("cat out/version note")).toBe("1mine");
});

test("new allowHosts reach a workspace that exists", async () => {
  const server = createServer((_, response) => response.end("reached")).listen(0, "127.0.0.1");
  onTestFinished(() => void server.close());
  await once(server, "listening");
  const host = `127.0.0.1:${server.address().port}`;
  const visit = () => dirty.sh(`curl -sS --noproxy '' http://${host}/`);
  await berth.client.reconfigure({ resource, allowHosts: [host] });
  expect(await visit()).toBe("reached");
  await berth.client.reconfigure({ resource, allowHosts: [] });
  expect(await visit()).toContain("egress-denied");
});

test("a sweep takes a clean workspace after an hour, and one with work after its TTL", async () => {
  for (const thread of [clean, dirty]) await backdate(thread, 0.05);
  expect(byThread(await debug("sweep-now"))).toMatchObject({
    "test:clean": { action: "evicted", reason: "idle" },
    "test:dirty": { action: "kept", reason: "holds-work" },
  });
  await backdate(dirty, 2);
  expect(byThread(await debug("sweep-now"))["test:dirty"].action).toBe("kept");
  await berth.client.reconfigure({ resource, worktreeTtlDays: 2 });

  const archives = join(berth.data, "archives");
  rmSync(archives, { recursive: true });
  writeFileSync(archives, "in the way");
  expect(byThread(await debug("sweep-now"))["test:dirty"].reason).toBe("salvage-failed");
  rmSync(archives);
  mkdirSync(archives);
  const { salvaged } = byThread(await debug("sweep-now"))["test:dirty"];

  expect(readdirSync(join(berth.data, "layers"))).toEqual([]);
  expect(byThread(await debug("threads"))).toMatchObject({
    "test:dirty": { evicted: true, ref: "main", salvaged },
  });
  const error = expect.stringContaining(
    `it was idle. Its work was saved: attach with restore: "${salvaged}"`,
  );
  expect(await berth.call("/read", { ...dirty.call, path: "note" })).toMatchObject({
    status: 409,
    body: { needs: "attach", salvaged, error },
  });
  const args = ["exec", resource, "--thread", dirty.threadKey, "--", "cat note"];
  expect(await berth.cli(...args)).toMatchObject({ stdout: "mine", exitCode: 0 });
});

test("a thread follows its own pull request, is reclaimed with its branch, and returns", async () => {
  const sha = repo.commitOn("fix", {});
  const request = { refHint: "fix", ownPr: { number: 7, ref: "fix" } };
  await clean.detach({ pushed: [{ ref: "fix", pr: 7 }] });
  expect(await clean.attach(request)).toMatchObject({
    ref: "fix",
    sha,
    rebound: { from: "main", to: "fix", pr: 7 },
    evicted: { reason: "idle" },
  });
  expect(await dirty.attach(request)).toMatchObject({
    ref: "main",
    recreated: false,
    rebindRefused: { reason: "named-ref" },
  });
  expect(byThread(await debug("reclaim-now"))["test:clean"].reason).toBe("not-merged");

  repo.git("branch", "-D", "fix");
  expect(byThread(await debug("reclaim-now"))).toMatchObject({
    "test:clean": { action: "evicted", reason: "gone" },
    "test:dirty": { action: "kept" },
  });
  expect(await clean.attach({})).toMatchObject({
    ref: "main",
    returned: { from: "fix", to: "main", pr: 7 },
  });
});

test("a layer that has vanished is reported, and not replaced", async () => {
  await debug("stop-container");
  const layer = await layerOf(clean);
  execFileSync("chmod", ["-R", "u+rwX", layer]);
  rmSync(layer, { recursive: true });
  await expect(clean.exec("true")).rejects.toMatchObject({
    code: "workspace-evicted",
    message: expect.stringContaining("vanished"),
  });
  await expect(clean.attach({ reuse: true })).rejects.toMatchObject({
    details: { needs: "recreate", evicted: { reason: "lost" } },
  });
});

test("an attach that finds the disk full evicts an idle workspace, but none in use", async () => {
  await dirty.sh("head -c 8M /dev/zero > out/large");
  await berth.client.reconfigure({ resource, diskBudgetMb: 8 });
  await expect(clean.attach({})).rejects.toMatchObject({ code: "disk-pressure" });
  await backdate(dirty, 0.01);
  expect(await clean.attach({})).toMatchObject({ recreated: true, evicted: { reason: "lost" } });
  expect(byThread(await debug("threads"))["test:dirty"]).toMatchObject({
    evictedWhy: "disk-pressure",
  });
});

test("a workspace is reached while its resident is down, and is safe from a purge", async () => {
  await debug("force-down");
  expect(await clean.attach({})).toMatchObject({ recreated: false });
  expect(await clean.sh("cat version")).toBe("2");
  await expect(clean.attach({ readonly: true })).rejects.toMatchObject({ code: "not-serving" });
  expect(await debug("purge-bindings", { prefix: "test:" })).toMatchObject({
    purged: ["test:dirty"],
    keptLive: ["test:clean"],
  });
  expect(Object.keys(byThread(await debug("threads")))).toEqual(["test:clean"]);
});
