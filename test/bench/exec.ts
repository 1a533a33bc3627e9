import assert from "node:assert/strict";
import { execFileSync, spawn, spawnSync } from "node:child_process";
import { once } from "node:events";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { findRunsc } from "#berth/sandbox/index";
import { startBerth, until } from "../support/berth.ts";
import { makeRepository, scratch } from "../support/repository.ts";
import { type Row, sideBySide, timed } from "./measure.ts";

export async function run(defer): Promise<Row[]> {
  const berth = await startBerth({ env: { BERTH_SPARES: "0" } });
  defer(berth.stop);
  const thread = await berth.attached(await berth.onboard(makeRepository().path));
  const inBerth = () => timed(async () => assert.equal((await thread.exec("true")).exitCode, 0));
  const inRunsc = await runscExec(defer);

  const afterPause = (side) => () => sleep(50).then(() => side(1));
  const inBerthTimes = async (count: number) => {
    const samples = [];
    while (samples.length < count) samples.push(await inBerth());
    return samples;
  };
  const paused = await sideBySide(60, afterPause(inBerthTimes), afterPause(inRunsc));
  const backToBack = await sideBySide(
    5,
    () => inBerthTimes(100),
    async () => inRunsc(40),
  );

  const versus = { unit: "ms", baselineName: "runsc exec", target: { atMost: 1 / 2 } };
  return [
    { name: "exec", ...versus, berth: paused[0], baseline: paused[1] },
    { name: "exec-back-to-back", ...versus, berth: backToBack[0], baseline: backToBack[1] },
  ];
}

/** Boots a plain container on the same runsc and platform, and returns a timer of commands in it. */
async function runscExec(defer) {
  const cwd = scratch("runsc");
  const runsc = [
    findRunsc(),
    "--root=state",
    "--platform=systrap",
    "--network=none",
    "--ignore-cgroups",
  ];
  execFileSync(runsc[0], ["spec", "--", "sleep", "3600"], { cwd });
  const config = JSON.parse(readFileSync(join(cwd, "config.json"), "utf8"));
  writeFileSync(
    join(cwd, "config.json"),
    JSON.stringify({ ...config, root: { path: "/", readonly: true } }),
  );

  const asRoot = process.getuid() === 0 ? [] : ["--map-root-user"];
  const container = spawn("unshare", ["--mount", ...asRoot, ...runsc, "run", "bench"], {
    cwd,
    stdio: "ignore",
  });
  const exited = once(container, "exit");
  const control = (...args: string[]) => spawnSync(runsc[0], [...runsc.slice(1), ...args], { cwd });
  defer(() => {
    control("kill", "bench", "KILL");
    return exited;
  });
  await until(() => control("exec", "bench", "true").status === 0);

  // A shell takes the time, so that the baseline does not pay for Node's slow fork.
  const loop = `
    for _ in $(seq "$0"); do
      start=$EPOCHREALTIME
      "$@" exec bench bash -c true </dev/null >/dev/null 2>&1
      echo "$start $EPOCHREALTIME"
    done`;
  return (count: number) =>
    execFileSync("bash", ["--norc", "-ec", loop, String(count), ...runsc], {
      cwd,
      env: { ...process.env, LC_ALL: "C" },
    })
      .toString()
      .trim()
      .split("\n")
      .map((line) => line.split(" ").map(Number))
      .map(([start, end]) => (end - start) * 1000);
}
