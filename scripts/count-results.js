// The last line of .ci/run: `node scripts/count-results.js <folder of vitest's JSON> [failed check...]`.
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";

const [reports = "", ...failedChecks] = process.argv.slice(2);

/** @type {{ status: string, assertionResults: { status: string }[] }[]} */
const files = readdirSync(reports).flatMap(
  (name) => JSON.parse(readFileSync(join(reports, name), "utf8")).testResults,
);
const tests = files.flatMap((file) => file.assertionResults);
const passed = tests.filter(({ status }) => status === "passed").length;

// A test that did not run, a file that did not load and a check that failed are failures too.
const brokenFiles = files.filter(
  (file) =>
    file.status === "failed" && file.assertionResults.every(({ status }) => status === "passed"),
);
const failedTests = tests.length - passed + brokenFiles.length;
const failed =
  failedTests + failedChecks.filter((check) => !check.startsWith("test") || !failedTests).length;

console.log(`${passed} passed, ${failed} failed`);
process.exitCode = failed > 0 ? 1 : 0;
