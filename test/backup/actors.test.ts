import { spawnSync } from "node:child_process";
import { createHash } from "node:crypto";
import * as fs from "node:fs";
import { join } from "node:path";
import { openActors } from "berth-runtime/actors";
import { afterAll, expect, test } from "vitest";
import { openDatabase } from "#berth/storage/database";
import { newUser, refusal, run } from "../cli/shell.ts";
import { bin } from "../support/berth.ts";
import { removeScratch, scratch } from "../support/repository.ts";
import { steps } from "./machines.js";

afterAll(removeScratch);
const env = newUser();
const berth = (...args: string[]) => run(args, { env });
const open = (data: string) =>
  openActors({ data, machines: new URL("./machines.js", import.meta.url), steps });
const errand = (id: string) => ({ machine: "errand", id });

const data = scratch("data");
const file = join(scratch(), "actors.backup");

test("a backup under load holds every event that was acknowledged before it", async () => {
  const actors = await open(data);
  const counts = new Map<string, number>();
  let isLoaded = true;
  const load = [..."abcdefgh"].map(async (id) => {
    while (isLoaded) {
      const event = { type: "add", ballast: "x".repeat(20_000) };
      counts.set(id, (await actors.send(errand(id), event, { input: {} })).context.count);
    }
  });
  await expect.poll(() => counts.get("h")).toBeGreaterThan(50);
  const acknowledged = new Map(counts);
  await actors.backup(file);
  isLoaded = false;
  await Promise.all(load);
  expect(counts.get("h")).toBeGreaterThan(acknowledged.get("h"));
  // The lock has outlasted the backup.
  expect(await berth("backup", file, "--data", data)).toMatchObject(refusal(1, /data-in-use/));
  await actors.close();

  const copy = scratch("copy");
  expect(await berth("restore", file, "--data", copy)).toMatchObject({ exitCode: 0 });
  const database = await openDatabase(copy);
  expect(await database.query({ sql: "PRAGMA integrity_check" })).toEqual([["ok"]]);
  await database.close();
  const restored = await open(copy);
  for (const [id, count] of acknowledged) {
    const { seq, context } = await restored.get(errand(id));
    expect(context.count).toBeGreaterThanOrEqual(count);
    expect(seq).toBe(context.count + 1);
  }
  await restored.close();
});

test("a backup that fails or is aborted leaves nothing, and only a backup is replaced", async () => {
  const actors = await open(data);
  const folder = scratch();
  const notes = join(folder, "notes");
  fs.writeFileSync(notes, "mine");
  await expect(actors.backup(notes)).rejects.toMatchObject({ code: "invalid-input" });
  await expect(actors.backup(join(folder, "no/such"))).rejects.toMatchObject({
    code: "backup-failed",
  });
  const cutOff = expect(actors.backup(join(folder, "cut"))).rejects.toMatchObject({
    code: "closed",
  });
  await expect.poll(() => fs.readdirSync(folder), { interval: 1 }).toHaveLength(2);
  await actors.close();
  await cutOff;
  expect(fs.readdirSync(folder)).toEqual(["notes"]);
  expect(fs.readFileSync(notes, "utf8")).toBe("mine");
});

test("a full disk is named, and keeps no part of the backup", () => {
  const script = `mount -t tmpfs -o size=8k small "$1"; "$2" "$3" backup "$1" --data "$4"; ls -A "$1"`;
  const command = ["sh", "-c", script, "sh", scratch(), process.execPath, bin, data];
  expect(spawnSync("unshare", ["-rm", ...command], { env, encoding: "utf8" })).toMatchObject({
    stdout: "",
    stderr: expect.stringMatching(/backup-failed: .*no space left/),
  });
});

test("a damaged, foreign or newer file is refused, and the data stays as it is", async () => {
  const good = fs.readFileSync(file);
  const saved = (content) => {
    const path = join(scratch(), "file");
    fs.writeFileSync(path, content);
    return path;
  };
  const flipped = Buffer.from(good);
  flipped[good.length >> 1] ^= 1;
  const text = good.subarray(0, -32).toString("latin1");
  const later = Buffer.from(text.replace(/"release":"\d+/, '"release":"999'), "latin1");

  const newer = scratch("newer");
  const database = await openDatabase(newer);
  await database.write([{ sql: "PRAGMA user_version = 999" }]);
  await database.close();
  const ofStopped = (await berth("backup", scratch(), "--data", newer, "--json")).json().file;

  const state = () => [fs.readdirSync(data), fs.statSync(join(data, "berth.db")).ctimeMs];
  const before = state();
  for (const [path, code] of [
    [saved(flipped), /damaged-backup/],
    [saved(""), /not-a-backup/],
    [saved(Buffer.concat([later, createHash("sha256").update(later).digest()])), /newer-data.*999/],
    [ofStopped, /newer-data: The schema/],
  ]) {
    expect(await berth("restore", path, "--data", data)).toMatchObject(refusal(1, code));
  }
  expect(state()).toEqual(before);
});

test("a folder whose restore was cut off opens only after another", async () => {
  fs.writeFileSync(join(data, "restore-unfinished"), "");
  await expect(open(data)).rejects.toMatchObject({ code: "restore-unfinished" });
  expect(await berth("restore", file, "--data", data)).toMatchObject({ exitCode: 0 });
  await (await open(data)).close();
});
