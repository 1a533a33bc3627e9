import { execFile } from "node:child_process";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";
import { expect, test } from "vitest";

const main = fileURLToPath(new URL("./main.ts", import.meta.url));
const faults = ["kill", "redis-kill", "redis-flush", "redis-freeze", "disk"];

test("loses and repeats nothing through kills, Redis faults and a full disk", async () => {
  const args = ["--import", "tsx", main, "--short", "--seed", "1", ...faults];
  const { stdout } = await promisify(execFile)(process.execPath, args);
  expect(stdout.match(/^\S+(?= passed)/gm)).toEqual(faults);
}, 330_000);
