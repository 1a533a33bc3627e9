import { execFile } from "node:child_process";
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { promisify } from "node:util";
import { afterAll, expect, test } from "vitest";
import { removeScratch, scratch } from "../support/repository.ts";
import { deno, denoEnv } from "./deno.ts";

afterAll(removeScratch);

test("the runtime's contract suite passes under Deno", { timeout: 600_000 }, async () => {
  const results = join(scratch(), "results.json");
  const vitest = ["node_modules/vitest/vitest.mjs", "run", "test/actors/", "--maxWorkers=4"];
  const reporters = ["--reporter=dot", "--reporter=json", `--outputFile.json=${results}`];
  await promisify(execFile)(deno, ["run", "--allow-all", ...vitest, ...reporters], {
    env: { ...process.env, ...denoEnv },
    timeout: 590_000,
  });
  const { testResults, numPassedTests, numTotalTests } = JSON.parse(readFileSync(results, "utf8"));
  const files = readdirSync("test/actors", { recursive: true }).filter((name) =>
    /\.test\.ts$/.test(name),
  );
  expect(testResults).toHaveLength(files.length);
  expect(numPassedTests).toBe(numTotalTests);
});
