import { execFileSync } from "node:child_process";
import { readdirSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { processesUsing, until } from "../support/berth.ts";
import { makeRepository, scratch } from "../support/repository.ts";
import { useBerth } from "../support/use-berth.ts";

const forge = scratch("forge");
const berth = await useBerth({ env: { BERTH_GITHUB_URL: `file://${forge}` } });
const { client } = berth;

function expectNothingLeft() {
  for (const folder of [
    "layers",
    "workspaces",
    "builds",
    "snapshots",
    "snapshot-archives",
    "mirrors",
    "scratch",
  ]) {
    expect(readdirSync(join(berth.data, folder)), folder).toEqual([]);
  }
  expect(processesUsing(join(berth.data, "builds"))).toEqual([]);
}

describe("a failed onboard leaves a reason and nothing else", () => {
  const failing = "seq 100000; echo last-out; echo last-err >&2; exit 7";
  const cases = {
    "a missing repository": [{}, /^clone-failed: .*nowhere/],
    "a folder that is no repository": [{ url: scratch() }, /^clone-failed/],
    "an empty repository": [{ url: makeRepository(null).path }, /^empty-repository/],
    "a missing branch": [{ url: makeRepository().path, defaultRef: "trunk" }, /"trunk".*main/],
    "a broken package.json": [
      { url: makeRepository({ "package.json": "{" }).path },
      /^bad-manifest/,
    ],
    "a failing install": [
      { url: makeRepository().path, commands: { install: failing } },
      /^install-failed: .* 7\..*last-out.*last-err$/s,
    ],
    "a failing build": [
      { url: makeRepository().path, commands: { build: "false" } },
      /^build-failed/,
    ],
    "a hung install": [
      {
        url: makeRepository().path,
        commands: { install: "sleep 60" },
        provisioningTimeoutMs: 2000,
      },
      /^provisioning-timeout/,
    ],
  };

  // One resource for all: a resident that is down can be onboarded again.
  const resource = "repo:test/nowhere";
  test.each(Object.entries(cases))("%s", async (_, [request, reason]) => {
    await client.onboard({ resource, ...request });
    expect(await berth.settled(resource)).toMatchObject({
      state: "down",
      reason: expect.stringMatching(reason),
      snapshot: null,
    });
    expectNothingLeft();
    await expect(berth.attached(resource)).rejects.toMatchObject({ code: "not-serving" });
  });

  test("and an offboard removes the reason", async () => {
    await client.offboard({ resource });
    expect((await client.residents({})).residents).toEqual([]);
  });
});

test("a path that does not exist is refused at once", async () => {
  const answer = await berth.call("/onboard", { resource: "repo:a/b", url: join(forge, "no") });
  expect(answer).toMatchObject({ status: 400, body: { code: "repository-not-found" } });
  expect((await berth.call("/status?resource=repo:a/b")).status).toBe(404);
});

test("a repository's life: onboard by its slug, follow, list, offboard", async () => {
  const repo = makeRepository();
  repo.git("clone", "--bare", ".", join(forge, "acme/shop.git"));
  const request = { resource: "repo:Acme/Shop", commands: { build: "echo building" } };
  const resource = "repo:acme/shop";
  const answers = await Promise.all([1, 2, 3].map(() => berth.call("/onboard", request)));
  expect(answers.map(({ status }) => status).sort()).toEqual([202, 409, 409]);
  expect(answers).toContainEqual({ status: 202, body: { resource, state: "onboarding" } });

  const events = [];
  for await (const event of client.progress({ resource })) events.push(event);
  expect(events.flatMap(({ step }) => step ?? [])).toEqual(["clone", "install", "build", "warm"]);
  expect(events).toContainEqual({ type: "output", text: "building\n" });
  expect(events.at(-1)).toEqual({ type: "settled", state: "warm", reason: null });
  expect((await client.status({ resource })).snapshot).toMatchObject({
    ref: "main",
    sha: repo.sha,
  });

  const thread = await berth.attached(resource);
  await thread.write("note", "mine");
  await until(async () => (await client.debug({ op: "info", resource })).isArchived);
  const planned = await client.offboard({ resource, dryRun: true });
  expect([...new Set(planned.removed.map(({ kind }) => kind))]).toEqual([
    "workspace",
    "mirror",
    "tree",
    "archive",
    "resident",
  ]);
  expect((await client.residents({})).residents).toMatchObject([
    { resource, state: "warm", defaultRef: "main", sha: repo.sha, threads: 1 },
  ]);

  const { removed } = await client.offboard({ resource });
  expect(removed).toMatchObject(planned.removed);
  expect(removed[0].salvaged).toEqual(expect.any(String));
  expectNothingLeft();
  await expect(client.status({ resource })).rejects.toMatchObject({ code: "not-onboarded" });
});

test("an offboard ends an onboard that is under way", async () => {
  const resource = "repo:test/slow";
  const commands = { install: "echo started; sleep 60" };
  await client.onboard({ resource, url: makeRepository().path, commands });
  for await (const event of client.progress({ resource })) if (event.text === "started\n") break;
  await client.offboard({ resource });
  expectNothingLeft();
});

test("an offboard among attaches leaves no workspace", async () => {
  const resource = await berth.onboard(makeRepository().path);
  const attaches = () => [1, 2, 3].map(() => berth.attached(resource).catch(({ code }) => code));
  await Promise.all([...attaches(), client.offboard({ resource }), ...attaches()]);
  expectNothingLeft();
});

describe("unusual repositories serve, salvage and restore", () => {
  const origins = {
    "a shallow clone": () => {
      const repo = makeRepository();
      repo.commit({ "README.md": "hello\n", second: "" });
      const path = join(scratch(), "shallow");
      execFileSync("git", ["clone", "--quiet", "--depth=1", `file://${repo.path}`, path]);
      return path;
    },
    "a detached HEAD": () => {
      const repo = makeRepository();
      repo.git("checkout", "--detach");
      repo.commit({ "README.md": "on no branch\n" });
      return repo.path;
    },
    "SHA-256 objects": () => makeRepository(undefined, ["--object-format=sha256"]).path,
  };

  test.each(Object.entries(origins))("%s", async (_, origin) => {
    const resource = await berth.onboard(origin());
    const thread = await berth.attached(resource);
    await thread.sh("git commit -q --allow-empty -m Mine");
    await thread.attach({ restore: (await thread.detach()).salvaged });
    expect(await thread.sh("cat README.md; git log --format=%s")).toBe("hello\nMine\nChange");
  });
});
