import { once } from "node:events";
import { createServer } from "node:http";
import { Berth, BerthError, createClient } from "berth-runtime/client";
import { expect, onTestFinished, test, vi } from "vitest";
import { pauseAfter, setbackOf, waitedAfter } from "#berth/http/sdk/setbacks";
import { freePort } from "../support/berth.ts";
import { badGateway, drop, flakyProxy, refuse } from "./flaky-proxy.ts";

/** Behind the proxy, a stand-in that grants every call. test/workspace/ has the real server. */
async function flaky(options = {}) {
  const server = createServer((_, response) => response.end('{"workspaceId":"w1"}'));
  await once(server.listen(0, "127.0.0.1"), "listening");
  const proxy = await flakyProxy(`http://127.0.0.1:${server.address().port}`);
  onTestFinished(() => {
    proxy.close();
    server.close().closeAllConnections();
  });
  const berth = new Berth({ url: proxy.url, token: "t", onNotice() {}, ...options });
  const count = (path) => proxy.seen.filter((each) => each === path).length;
  return { proxy, count, berth, attach: (more = {}) => berth.attach("a/b", more) };
}

test("a server that is starting, draining, full or away is waited out", async () => {
  const { proxy, attach, count } = await flaky();
  const faults = [
    ...[refuse(503, "not-ready"), refuse(503, "draining"), refuse(409, "not_host"), badGateway],
    ...[refuse(429, "resident-full"), drop, refuse(503, "not-serving", { state: "onboarding" })],
  ];
  proxy.spoil("/attach", ...faults);
  await attach();
  expect(count("/attach")).toBe(faults.length + 1);
});

test("a refusal that waiting will not cure is thrown at once", async () => {
  const { proxy, attach, count } = await flaky();
  proxy.spoil("/attach", refuse(401, "unauthorized"));
  await expect(attach()).rejects.toMatchObject({ code: "unauthorized" });
  expect(count("/attach")).toBe(1);
});

test("the wait ends with the last refusal at waitMs, or with the signal's reason", async () => {
  const { proxy, attach } = await flaky();
  proxy.spoilAll(refuse(503, "draining", { draining: { by: "ci" } }));
  await expect(attach({ waitMs: 100 })).rejects.toMatchObject({
    code: "draining",
    details: { draining: { by: "ci" } },
  });
  await expect(attach({ signal: AbortSignal.timeout(100) })).rejects.toMatchObject({
    name: "TimeoutError",
  });
});

test("callers of a server that is away share its health checks, and go on when it is back", async () => {
  const { proxy, attach, count } = await flaky();
  proxy.spoilAll(drop);
  const attaches = Array.from({ length: 30 }, () => attach());
  await expect.poll(() => count("/healthz")).toBeGreaterThan(3);
  // The first round may still be arriving.
  await expect.poll(() => count("/attach")).toBeGreaterThanOrEqual(30);
  const [calls, checks] = [count("/attach"), count("/healthz")];
  await expect.poll(() => count("/healthz")).toBeGreaterThan(checks + 2);
  expect(count("/attach")).toBe(calls);
  proxy.spoilAll();
  await Promise.all(attaches);
});

test("a dead server fails new calls without a wait, until it answers again", async () => {
  const { proxy, attach, count } = await flaky({ breaker: { failures: 1, deadAfterMs: 0 } });
  proxy.spoilAll(drop);
  await expect(attach({ waitMs: 0 })).rejects.toMatchObject({ code: "connection-lost" });
  await expect(attach({ waitMs: 3_600_000 })).rejects.toMatchObject({ code: "circuit-open" });
  expect(count("/attach")).toBe(1);
  proxy.spoilAll();
  await expect.poll(() => attach().then(Boolean, () => false)).toBe(true);
});

test("a connection that falls silent is lost, and one with heartbeats is not", async () => {
  const { proxy } = await flaky();
  const client = createClient({ url: proxy.url });
  const call = { resource: "repo:a/b", threadKey: "job:1" };
  for (const silent of [() => {}, ({ response }) => response.write(" ")]) {
    proxy.spoilAll(silent);
    await expect(client.attach(call, { silenceMs: 300 })).rejects.toMatchObject({
      code: "connection-lost",
      details: { silentMs: 300 },
    });
  }
  proxy.spoilAll(({ response }) => {
    const beats = setInterval(() => response.write(" "), 100);
    setTimeout(() => response.end("{}", () => clearInterval(beats)), 4000);
  });
  expect(await client.attach(call, { silenceMs: 3000 })).toEqual({});
});

test("a call that is always cut after long work is given up, and its server is not dead", async () => {
  const { proxy, attach, count } = await flaky({ breaker: { failures: 2 } });
  vi.useFakeTimers({ toFake: ["performance"] });
  onTestFinished(() => void vi.useRealTimers());
  proxy.spoilAll((call) => {
    vi.advanceTimersByTime(20_000);
    drop(call);
  });
  await expect(attach()).rejects.toMatchObject({ code: "connection-lost" });
  expect([count("/attach"), count("/healthz")]).toEqual([10, 0]);
});

test("a call that was never sent is told from one that may have arrived", async () => {
  const closed = createClient({ url: `http://127.0.0.1:${await freePort()}` });
  expect(setbackOf(await closed.healthz().catch((error) => error))).toEqual({
    isOutage: true,
    isUncertain: false,
  });
  const unreachable = (cause) => setbackOf(new BerthError("unreachable", "", { cause }));
  expect(unreachable({ code: "ETIMEDOUT", syscall: "read" })?.isUncertain).toBe(true);
  expect(unreachable({ code: "CERT_HAS_EXPIRED" })).toBeUndefined();
});

test.each([
  ["a refusal adds its time", "resident-full", 10_000, undefined, 15_000],
  ["a quick cut adds nothing", "connection-lost", 100, undefined, 5000],
  ["a cut after long work starts anew", "connection-lost", 600_000, undefined, 0],
  ["and so does a server that closes then", "closed", 600_000, undefined, 0],
  ["silence adds itself", "connection-lost", 45_000, 45_000, 50_000],
  ["silence after long work counts alone", "connection-lost", 600_000, 45_000, 45_000],
])("to a wait of 5 s, %s", (_, code, tookMs, silentMs, waitedMs) => {
  const error = new BerthError(code, "", { details: { silentMs } });
  expect(waitedAfter(5000, tookMs, error)).toBe(waitedMs);
});

test("pauses grow with the wait, up to two seconds", () => {
  expect([0, 1000, 3_600_000].map((ms) => pauseAfter(ms, 1))).toEqual([25, 250, 2000]);
  expect(pauseAfter(1000, 0)).toBe(125);
});
