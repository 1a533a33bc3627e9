import { mkdirSync, renameSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { until } from "../support/berth.ts";
import { makeRepository } from "../support/repository.ts";
import { useBerth } from "../support/use-berth.ts";

const berth = await useBerth({ env: { BERTH_SPARES: "0", BERTH_RETRY_DELAY_MS: "10" } });
const { client } = berth;
const repo = makeRepository({ ".gitignore": "built\n", version: "1" });
const commands = { build: "test ! -e broken && cp version built" };
const resource = await berth.onboard(repo.path, { commands });
const first = await berth.attached(resource);

const debug = (op) => client.debug({ op, resource });
const inData = (...path) => join(berth.data, ...path);

async function refresh() {
  await debug("refresh-now");
  return berth.settled(resource);
}

async function minutesBetweenCycles() {
  const { lastRefreshAt, nextRefreshAt } = await debug("schedules");
  return (Date.parse(nextRefreshAt) - Date.parse(lastRefreshAt)) / 60_000;
}

async function served() {
  const thread = await berth.attached(resource);
  return (await thread.read("built")).content;
}

async function statesDuring(work) {
  const { seq: after } = await client.actor({ machine: "resident", id: resource });
  await work();
  const { seq: last } = await client.actor({ machine: "resident", id: resource });
  const states = [];
  for await (const { seq, view } of client.events({ machine: "resident", id: resource, after })) {
    states.push(JSON.stringify(view.value));
    if (seq === last) return states.join();
  }
}

test("an unchanged head is not built again", async () => {
  const { snapshot } = await client.status({ resource });
  expect(await refresh()).toMatchObject({ state: "warm", snapshot });
  expect(await minutesBetweenCycles()).toBe(10);
});

test("an unreachable forge degrades it, and the last snapshot serves", async () => {
  renameSync(repo.path, `${repo.path}-away`);
  const status = await refresh().finally(() => renameSync(`${repo.path}-away`, repo.path));
  expect(status).toMatchObject({
    state: "degraded",
    reason: expect.stringMatching(/^fetch-failed/),
  });
  expect(await served()).toBe("1");
  expect(await refresh()).toMatchObject({ state: "warm", reason: null });
});

test("a broken head slows the cycle at its third failure, and a fixed one heals it", async () => {
  repo.commit({ broken: "" });
  for (const minutes of [10, 10, 360]) {
    expect(await refresh()).toMatchObject({
      state: "degraded",
      reason: expect.stringMatching(/^build-failed/),
      snapshot: { sha: repo.sha },
    });
    expect(await minutesBetweenCycles()).toBe(minutes);
  }

  await first.write("note", "mine");
  const sha = repo.commit({ broken: null, version: "2" });
  const { stdout } = await berth.cli("repo", "refresh", resource);
  expect(stdout).toContain(`is warm at main (${sha.slice(0, 10)})`);
  expect(await minutesBetweenCycles()).toBe(10);
  expect(await served()).toBe("2");
  expect(await first.sh("cat built note")).toBe("1mine");
});

test("the watchdog, or an attach, restores a snapshot that is gone from disk", async () => {
  await until(async () => (await debug("info")).isArchived);
  const { snapshot } = await client.status({ resource });
  await debug("stop-container");
  const lose = () =>
    rmSync(inData("snapshots", resource.slice(5).replace("/", "+")), { recursive: true });

  lose();
  expect((await debug("run-watchdog")).findings.join()).toMatch(/gone from disk/);
  expect(await berth.settled(resource)).toMatchObject({ state: "warm", snapshot });
  lose();
  expect(await statesDuring(async () => expect(await served()).toBe("2"))).toMatch(/restoring/);
  expect(await first.sh("cat built note")).toBe("1mine");
});

test("Berth's own failures climb from retry to down, and it rebuilds itself only twice", async () => {
  await berth.settled(resource);
  rmSync(inData("builds"), { recursive: true });
  writeFileSync(inData("builds"), "");
  repo.commit({ version: "3" });
  const states = await statesDuring(async () => {
    await debug("refresh-now");
    await until(async () => {
      const { state, autoRebuilds } = await debug("info");
      return state === "down" && autoRebuilds.length === 2;
    });
  });
  expect(
    states
      .match(/degraded|recreating|down|rebuilding/g)
      .join(" ")
      .replace(/\b(\w+)( \1)+/g, "$1"),
  ).toBe("degraded recreating degraded down rebuilding down rebuilding down");
  const { nextRebuildAt } = await debug("schedules");
  expect(Date.parse(nextRebuildAt) - Date.now()).toBeGreaterThan(23 * 3_600_000);
  await expect(served()).rejects.toMatchObject({ code: "not-serving" });
  expect(await first.sh("cat built note")).toBe("1mine");

  rmSync(inData("builds"));
  mkdirSync(inData("builds"));
  expect(await berth.cli("repo", "rebuild", resource)).toMatchObject({ exitCode: 0 });
  expect(await debug("info")).toMatchObject({ state: "warm", autoRebuilds: [] });
});

test("it refreshes by itself, slowly once idle, and at once when used again", async () => {
  await berth.kill();
  Object.assign(berth.env, { BERTH_REFRESH_INTERVAL_MS: "300", BERTH_RESIDENT_IDLE_MS: "1500" });
  await berth.start();
  await first.sh("true");
  const sha = repo.commit({ version: "4" });
  await until(async () => (await client.status({ resource })).snapshot.sha === sha);
  await until(async () => (await minutesBetweenCycles()) === 360);

  const next = repo.commit({ version: "5" });
  await until(async () => Date.now() - Date.parse((await debug("schedules")).lastRefreshAt) > 300);
  expect(await berth.thread(resource).attach()).toMatchObject({ sha: next });
});
