import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { readFileSync } from "node:fs";
import { startBerth } from "../support/berth.ts";
import { makeRepository } from "../support/repository.ts";
import { type Row, timed } from "./measure.ts";

const gigabyte = 1e9;
const print = (bytes: number) => `head -c ${bytes} /dev/zero`;

export async function run(defer): Promise<Row[]> {
  const berth = await startBerth({ env: { BERTH_SPARES: "0" } });
  defer(berth.stop);
  const thread = await berth.attached(await berth.onboard(makeRepository().path));

  /** How long the client takes to have every byte, and the server's peak memory meanwhile. */
  async function stream(bytes: number) {
    let [received, peakMb] = [0, 0];
    const watch = setInterval(() => {
      const status = readFileSync(`/proc/${berth.pid()}/status`, "utf8");
      peakMb = Math.max(peakMb, Number(/VmRSS:\s*(\d+)/.exec(status)[1]) / 1024);
    }, 50);
    const ms = await timed(async () => {
      for await (const event of berth.client.execStream({
        ...thread.call,
        command: print(bytes),
      })) {
        if (event.type === "stdout") received += Buffer.from(event.data, "base64").length;
      }
    }).finally(() => clearInterval(watch));
    assert.equal(received, bytes);
    return { ms, peakMb };
  }

  const tenth = await stream(gigabyte / 10);
  const whole = await stream(gigabyte);
  const onHost = await timed(async () => {
    let received = 0;
    for await (const chunk of spawn("sh", ["-c", print(gigabyte)]).stdout) received += chunk.length;
    assert.equal(received, gigabyte);
  });

  return [
    {
      name: "stream",
      unit: "ms",
      berth: whole.ms,
      baseline: onHost,
      baselineName: "a pipe to Node",
    },
    {
      name: "stream-memory",
      unit: "MB",
      berth: whole.peakMb,
      baseline: tenth.peakMb,
      baselineName: "the server's peak for 100 MB",
      target: { atMost: 1.25 },
    },
  ];
}
