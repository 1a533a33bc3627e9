import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { appendFile, rm } from "node:fs/promises";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { promisify } from "node:util";
import { timed } from "../bench/measure.ts";
import { type Berth, until } from "../support/berth.ts";
import type { Clients } from "./clients.ts";
import { liveProcesses } from "./processes.ts";
import type { Random } from "./random.ts";

export interface Stage {
  berth: Berth;
  clients: Clients;
  random: Random;
  /** Counts a thing that was done, for the report. */
  did(what: string): void;
}

export interface Scenario {
  rounds: { full: number; short: number };
  needsSmallDisk?: boolean;
  /** Leaves a server running, which the clients must then get answers from. */
  run(stage: Stage, rounds: number): Promise<void>;
}

/** Strikes once the clients are being answered, and a random moment later. */
const eachRound =
  (fault: (stage: Stage) => Promise<void>) => async (stage: Stage, rounds: number) => {
    for (let round = 0; round < rounds; round++) {
      await progress(stage);
      await sleep(stage.random(300));
      await fault(stage);
    }
  };

export const scenarios: Record<string, Scenario> = {
  kill: { rounds: { full: 200, short: 3 }, run: killServer },
  "redis-kill": { rounds: { full: 20, short: 2 }, run: eachRound(killRedis) },
  "redis-flush": { rounds: { full: 20, short: 2 }, run: eachRound(flushRedis) },
  "redis-freeze": { rounds: { full: 5, short: 1 }, run: eachRound(freezeRedis) },
  disk: { rounds: { full: 5, short: 1 }, needsSmallDisk: true, run: eachRound(fillDisk) },
  "disk-kill": {
    rounds: { full: 3, short: 1 },
    needsSmallDisk: true,
    run: eachRound(killOnFullDisk),
  },
};

export function progress({ clients: { counts } }: Stage) {
  const before = counts.events;
  return until(() => counts.events > before + 20).catch(() =>
    assert.fail(`The clients are stuck. Their retries: ${JSON.stringify(counts.retries)}`),
  );
}

async function killServer(stage: Stage, rounds: number) {
  const { berth, random, did } = stage;
  let startMs = 0;
  let cutStart: Promise<unknown> | undefined;
  for (let round = 1; round <= rounds; round++) {
    if (!cutStart) await progress(stage);
    await sleep(random(cutStart ? startMs : 300));
    await berth.kill("SIGKILL");
    did(cutStart ? "kills during start-up" : "kills under load");

    if (round % 3 === 2 && round < rounds) {
      // This ends when the next generation is ready, or with an error if this one exits by itself.
      cutStart = berth.start().catch((error) => error);
    } else {
      startMs = await timed(berth.start);
      assert.ifError(await cutStart);
      cutStart = undefined;
    }
  }
}

async function redisOf(berth: Berth) {
  const isIt = ({ name, parent }) => name === "redis-server" && parent === berth.pid();
  return (await until(() => liveProcesses().find(isIt))).pid;
}

async function killRedis({ berth, did }: Stage) {
  const pid = await redisOf(berth);
  process.kill(pid, "SIGKILL");
  await until(async () => (await redisOf(berth)) !== pid);
  did("kills of Redis");
}

async function flushRedis({ berth, did }: Stage) {
  // A job is in Redis for a millisecond or so, and one flush would seldom meet any.
  const burst = ["-e", "-s", "redis.sock", "-r", "50", "-i", "0.002", "flushall"];
  await promisify(execFile)("redis-cli", burst, { cwd: join(berth.data, "redis") });
  did("bursts of 50 flushes");
}

async function freezeRedis(stage: Stage) {
  const pid = await redisOf(stage.berth);
  process.kill(pid, "SIGSTOP");
  // Long enough for jobs to be sent again, so that they arrive twice. Events need no Redis.
  await sleep(2100 + stage.random(500));
  await progress(stage);
  process.kill(pid, "SIGCONT");
  stage.did("freezes of Redis");
}

/** Runs `work` once the server refuses events for lack of space, then frees the space. */
async function whileDiskIsFull({ berth, clients }: Stage, work: () => Promise<unknown>) {
  const ballast = join(berth.data, "ballast");
  const refusals = () => clients.counts.retries["storage-failed"] ?? 0;
  const before = refusals();
  const block = Buffer.alloc(1 << 20);
  await assert.rejects(
    async () => {
      for (;;) await appendFile(ballast, block);
    },
    { code: "ENOSPC" },
  );
  await until(() => refusals() > before);
  await work();
  await rm(ballast);
}

async function fillDisk(stage: Stage) {
  await whileDiskIsFull(stage, () => sleep(300 + stage.random(1200)));
  stage.did("full disks");
}

async function killOnFullDisk(stage: Stage) {
  const { berth, did } = stage;
  let refusal: Error | undefined;
  await whileDiskIsFull(stage, async () => {
    await berth.kill("SIGKILL");
    refusal = await berth.start().catch((error) => error);
  });
  did("kills on a full disk");
  if (!refusal) return;
  assert.match(
    refusal.message.slice(-1000),
    /space/i,
    "A start that fails must name the full disk",
  );
  did("starts refused for lack of space");
  await berth.start();
}
