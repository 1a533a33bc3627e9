import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { entryOf } from "#berth/storage/data-layout";
import { hideSecrets } from "#berth/workers/secrets";
import { newSpan, timed } from "#berth/workers/telemetry/span";
import { thinned } from "#berth/workers/telemetry/traces";
import { tokens, until } from "../support/berth.ts";
import { makeRepository } from "../support/repository.ts";
import { useBerth } from "../support/use-berth.ts";

const berth = await useBerth({ env: { BERTH_SPARES: "0" } });
const repo = makeRepository({ "build.sh": `echo the key is ${tokens.drain}` });
const resource = await berth.onboard(repo.path, { commands: { build: "bash build.sh" } });

const traces = async () => (await berth.client.debug({ op: "traces", resource })).traces;
const builds = (trace) => trace.spans.filter(({ step }) => step === "runBuild");
const logged = () =>
  berth
    .log()
    .split("\n")
    .filter((line) => line.startsWith("{"))
    .map((line) => JSON.parse(line));

test("an attach answers with its steps, and calls, steps and threads are counted", async () => {
  const thread = berth.thread(resource);
  const { trace, attachMs } = await thread.attach();
  expect(trace).toContainEqual(expect.objectContaining({ step: "claimLayer", outcome: "ok" }));
  for (const { durationMs } of trace) expect(durationMs).toBeLessThanOrEqual(attachMs + 1);
  await berth.call("/exec", { ...thread.call, threadKey: "job:none", command: "true" });
  await berth.call("/attach", {}, "wrong");

  const { body } = await berth.call("/metrics", undefined, tokens.read);
  expect(body.split("\n")).toEqual(
    expect.arrayContaining([
      'berth_calls_total{operation="attach",status="200"} 1',
      'berth_calls_total{operation="attach",status="401"} 1',
      'berth_calls_total{operation="exec",status="409"} 1',
      'berth_step_duration_seconds_count{machine="binding",step="claimLayer",outcome="ok"} 1',
      'berth_residents{state="warm"} 1',
      `berth_threads{resource="${resource}"} 1`,
      "berth_sandboxes 1",
      expect.stringMatching(/^berth_sandbox_memory_bytes [1-9]/),
      expect.stringMatching(/^berth_disk_free_bytes [1-9]/),
      expect.stringMatching(/^process_open_fds [1-9]/),
    ]),
  );
  const state = expect.stringContaining("attached");
  expect(logged()).toContainEqual(
    expect.objectContaining({ level: "info", event: "state", ...thread.call, state }),
  );
});

test("a provision and a refresh that a crash cut in two are read back, without secrets", async () => {
  repo.commit({ "build.sh": `sleep 2; echo broken by ${tokens.drain}; exit 3` });
  await berth.client.refresh({ resource });
  await until(async () => (await traces()).filter((trace) => builds(trace).length > 0).length > 1);
  // Nothing waits for the file, so this does.
  await expect.poll(() => stored()).toMatch(/"step":"runBuild"[^}]*"running"/);
  await berth.kill();
  await berth.start();
  await until(async () => (await traces())[0].outcome !== "running");

  const [refresh, provision] = (await traces()).filter((trace) => builds(trace).length > 0);
  expect(provision).toMatchObject({
    kind: "provision",
    outcome: "ok",
    durationMs: expect.any(Number),
  });
  expect(builds(provision)).toMatchObject([{ attempt: 1, output: "the key is [redacted]\n" }]);
  expect(refresh).toMatchObject({ kind: "refresh", outcome: "failed" });
  expect(builds(refresh)).toMatchObject([
    { outcome: "interrupted", durationMs: null },
    {
      outcome: "failed",
      output: "broken by [redacted]\n",
      error: expect.stringMatching(/^build-failed/),
    },
  ]);
  expect(logged()).toContainEqual(
    expect.objectContaining({
      level: "warn",
      event: "step",
      resource,
      step: "runBuild",
      attempt: 1,
    }),
  );
  const reason = expect.stringContaining("broken by [redacted]");
  expect(logged()).toContainEqual(
    expect.objectContaining({ level: "warn", event: "state", resource, state: "degraded", reason }),
  );
  expect(berth.log() + stored()).not.toContain(tokens.drain);

  await berth.client.offboard({ resource });
  await expect.poll(() => readdirSync(join(berth.data, "traces"))).toEqual([]);
  expect((await berth.call("/metrics")).body).not.toContain(resource);
});

function stored() {
  return readFileSync(`${entryOf(join(berth.data, "traces"), resource)}.json`, "utf8");
}

test("output is bounded, and no cut leaves part of a secret", async () => {
  const secret = `secret-${"s".repeat(500)}`;
  hideSecrets(secret);
  const span = newSpan("noisy");
  await timed(span, new AbortController().signal, async (onOutput) => {
    for (const letter of `${secret} `.repeat(40)) onOutput(letter);
  });
  expect(span.output).toMatch(/^( \[redacted\])+ $/);
  await timed(span, new AbortController().signal, async (onOutput) => onOutput("x ".repeat(1e6)));
  expect(span.output).toHaveLength(2000);
});

test("refreshes that find nothing push out no build", () => {
  const trace = (...steps) => ({
    kind: "refresh",
    outcome: "ok",
    spans: steps.map((step) => ({ step })),
  });
  const built = trace("fetch", "build");
  const kept = thinned([built, ...Array.from({ length: 100 }, () => trace("fetch"))]);
  expect([kept[0], kept.length]).toEqual([built, 6]);
  expect(thinned(Array.from({ length: 100 }, (_, n) => trace(`step ${n}`)))).toHaveLength(30);
});
