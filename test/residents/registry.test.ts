import { readdirSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { tokens, until } from "../support/berth.ts";
import { makeRepository } from "../support/repository.ts";
import { useBerth } from "../support/use-berth.ts";

const berth = await useBerth({ env: { BERTH_SPARES: "0", BERTH_RESIDENT_CAP: "2" } });
const { client } = berth;
const repo = makeRepository();
/** Its onboard fails at once, and it keeps its place. */
const empty = makeRepository(null).path;

const listed = async () => (await client.residents({})).residents;
const kinds = ({ removed }) => removed.map(({ kind }) => kind);

test("onboards that arrive at once never pass the cap", async () => {
  const answers = await Promise.all(
    [..."abcdefgh"].map((name) =>
      berth.call("/onboard", { resource: `repo:many/${name}`, url: empty }),
    ),
  );
  const refused = answers.filter(({ status }) => status !== 202);
  expect(refused).toMatchObject(Array(6).fill({ status: 429, body: { code: "resident-cap" } }));
  const admitted = await listed();
  expect(admitted).toHaveLength(2);
  await Promise.all(admitted.map(({ resource }) => client.offboard({ resource })));
});

const cold = "repo:test/cold";

test("a cold repository takes no place, and its first threads build it", async () => {
  expect(await client.onboard({ resource: cold, url: repo.path, residents: 0 })).toMatchObject({
    state: "cold",
  });
  expect(readdirSync(join(berth.data, "mirrors"))).toEqual([]);
  const threads = await Promise.all([berth.attached(cold), berth.attached(cold)]);
  expect(await threads[0].read("README.md")).toMatchObject({ content: "hello\n" });
  expect(await listed()).toMatchObject([{ resource: cold, state: "warm", residents: 0 }]);
  await Promise.all(threads.map((thread) => thread.detach()));
});

const pool = "repo:test/pool";

test("a pool spreads its threads, and each stays where it was placed", async () => {
  await berth.onboard(repo.path, { resource: pool, residents: 2 });
  const [one, two] = [await berth.attached(pool), await berth.attached(pool)];
  const placed = async () => {
    const { threads } = await client.debug({ op: "threads", resource: pool });
    return [one, two].map(
      (thread) => threads.find((row) => row.threadKey === thread.threadKey).resident,
    );
  };
  expect(await placed()).toEqual([1, 2]);
  await Promise.all([one.detach(), two.detach()]);
  await two.attach();
  expect(await placed()).toEqual([1, 2]);

  await two.write("note", "mine");
  const grown = await berth.call("/reconfigure", { resource: pool, residents: 3 });
  expect(grown).toMatchObject({ status: 429, body: { code: "resident-cap" } });
  expect(await client.reconfigure({ resource: pool, residents: 1 })).toMatchObject({
    residents: 1,
  });
  expect(await two.read("note")).toMatchObject({ content: "mine" });
});

test("reconfigure changes only what it names, and builds with it", async () => {
  const flags = ["--build", "echo new > built", "--mutating", "test", "--worktree-ttl-days", "3"];
  expect(await berth.cli("repo", "reconfigure", pool, ...flags)).toMatchObject({ exitCode: 0 });
  const changed = await berth.cli(
    "repo",
    "reconfigure",
    pool,
    "--test",
    "true",
    "--worktree-ttl-days",
    "",
    "--json",
  );
  expect(JSON.parse(changed.stdout)).toMatchObject({
    url: repo.path,
    commands: { build: "echo new > built", test: "true" },
    effects: { test: "mutating" },
    worktreeTtlDays: null,
  });
  const thread = await berth.attached(pool);
  expect(await thread.read("built")).toMatchObject({ content: "new\n" });
  await thread.detach();
});

test("a rebuild keeps the threads, and a reset salvages and forgets them", async () => {
  const before = await client.status({ resource: pool });
  const planned = await client.rebuild({ resource: pool, dryRun: true });
  expect(kinds(planned)).not.toContain("workspace");
  expect(kinds(planned)).not.toContain("mirror");
  expect(planned.removed.length).toBeGreaterThan(0);
  const reset = await client.reset({ resource: pool, dryRun: true });
  expect(kinds(reset)).toEqual(expect.arrayContaining(["workspace", "mirror"]));
  expect(await client.status({ resource: pool })).toEqual(before);

  await client.rebuild({ resource: pool });
  const rebuilt = await berth.settled(pool);
  expect(rebuilt.state).toBe("warm");
  expect(rebuilt.snapshot.createdAt).not.toBe(before.snapshot.createdAt);

  const { removed } = await client.reset({ resource: pool });
  expect(await berth.settled(pool)).toMatchObject({ state: "warm" });
  expect((await client.threads({ resource: pool })).threads).toEqual([]);
  const thread = berth.thread(pool);
  await thread.attach({ restore: removed[0].salvaged });
  expect(await thread.read("note")).toMatchObject({ content: "mine" });
  await thread.detach();
});

test("a reader may look through /debug, and only an admin may act", async () => {
  const statusOf = async (op) =>
    (await berth.call("/debug", { op, resource: pool }, tokens.read)).status;
  for (const op of ["info", "schedules", "workload", "threads", "traces"])
    expect(await statusOf(op)).toBe(200);
  for (const op of ["force-down", "refresh-now", "purge-bindings"])
    expect(await statusOf(op)).toBe(403);
  expect(await berth.call("/debug", { op: "info" })).toMatchObject({ status: 400 });
  const measured = await berth.cli("debug", "measure-disk", pool);
  expect(JSON.parse(measured.stdout)).toMatchObject({ resource: pool });
});

test("evictColdest says why none can go, and later takes the one idle longest", async () => {
  await client.onboard({ resource: "repo:test/later", url: empty });
  await berth.settled("repo:test/later");
  const request = { resource: "repo:test/new", url: empty, evictColdest: true };
  expect(await berth.call("/onboard", request)).toMatchObject({
    status: 429,
    body: {
      rejected: [
        { resource: pool, reason: expect.stringMatching(/idle for 60 min/) },
        { resource: "repo:test/later" },
      ],
    },
  });

  await berth.kill();
  berth.env.BERTH_RESIDENT_IDLE_MS = "10";
  await berth.start();
  expect(await client.onboard(request)).toMatchObject({
    evicted: [{ resource: pool, url: repo.path }],
  });
  await until(async () => !(await listed()).some(({ resource }) => resource === pool));
});

test("an idle cold repository gives its disk back", async () => {
  await until(async () => (await client.status({ resource: cold })).state === "cold");
  expect(readdirSync(join(berth.data, "mirrors"))).not.toContain("test+cold");
});
