import { readdirSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { decideOp, summaryOf } from "#berth/machines/decide-op";
import { processesUsing } from "../support/berth.ts";
import { makeRepository } from "../support/repository.ts";
import { useBerth } from "../support/use-berth.ts";

const berth = await useBerth({ env: { BERTH_SPARES: "0" } });
const repo = makeRepository({
  ".gitignore": "out\n",
  source: "good\n",
  "test.sh": "cat out; echo litter > litter; grep -q good out",
});
const sha = repo.commitOn("bad", { source: "bad\n" });
repo.commitOn("endless", { "test.sh": "echo started; sleep 600" });
const commands = { build: "cp source out", test: "bash test.sh" };
const resource = await berth.onboard(repo.path, { commands });

const steps = ({ trace }) => trace.map(({ step, outcome }) => `${step} ${outcome}`).join(", ");

async function expectNothingLeft() {
  const layers = join(berth.data, "layers");
  await expect.poll(() => readdirSync(layers)).toEqual([]);
  expect(processesUsing(layers)).toEqual([]);
  expect(await berth.client.threads({ resource })).toMatchObject({ threads: [] });
  expect(await berth.client.salvages({ resource })).toEqual({ salvages: [] });
}

test("a test at the snapshot's commit needs no build, and leaves nothing", async () => {
  const answer = await berth.client.op({ resource, op: "test" });
  expect(answer).toMatchObject({ ok: true, ref: "main", sha: repo.sha, stdout: "good\n" });
  expect(steps(answer)).toBe("workspace ok, test ok, remove ok");
  await expectNothingLeft();
});

test("another commit is built first, and the CLI exits with its failing test", async () => {
  const { stdout, stderr, exitCode } = await berth.cli("repo", "test", resource, "--ref", "bad");
  expect({ stdout, exitCode }).toEqual({ stdout: "bad\n", exitCode: 1 });
  expect(stderr).toContain("==> build: cp source out\n==> test: bash test.sh\n");
  expect(stderr).toContain(`The test failed with exit code 1. (bad at ${sha.slice(0, 10)}`);
});

test("output comes live, and a caller who leaves ends the command", async () => {
  for await (const event of berth.client.opStream({ resource, op: "test", ref: "endless" })) {
    if (event.type === "stdout") break;
  }
  await expectNothingLeft();
});

test("a mutating command is refused, and status runs nothing", async () => {
  await berth.client.reconfigure({ resource, effects: { test: "mutating" } });
  expect(await berth.call("/op", { resource, op: "test" })).toMatchObject({
    status: 409,
    body: { code: "op-refused" },
  });
  const status = await berth.client.op({ resource, op: "status", ref: "bad" });
  expect(status).toMatchObject({ ok: true, sha, trace: [] });
});

test("an op runs the commands of the record, also when no snapshot can be built from them", async () => {
  const changed = { build: "echo new; false", test: "true" };
  await berth.client.reconfigure({ resource, commands: changed, effects: {} });
  expect(await berth.client.op({ resource, op: "test" })).toMatchObject({
    ok: false,
    stdout: "new\n",
  });
});

test("a build that a test needs is refused too, and a missing command is named", () => {
  const repository = { resource, effects: { build: "mutating" } };
  expect(decideOp(repository, "test", { commands, isBuilt: true })).toMatchObject([
    { step: "test" },
  ]);
  expect(() => decideOp(repository, "test", { commands, isBuilt: false })).toThrow("mutating");
  expect(() => decideOp(repository, "test", { commands: {}, isBuilt: true })).toThrow("no test");
  expect(summaryOf("test", "build", { exitCode: 124, timedOut: true })).toBe(
    "The build ran out of time, so the test did not run.",
  );
});
