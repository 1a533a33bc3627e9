import { once } from "node:events";
import { buffer } from "node:stream/consumers";
import { setImmediate as turn } from "node:timers/promises";
import { serve } from "@hono/node-server";
import { createClient } from "berth-runtime/client";
import { Hono } from "hono";
import { expect, onTestFinished, test, vi } from "vitest";
import { bytesReply } from "#berth/http/server/bytes-reply";

async function downloadOf(content) {
  const app = new Hono().post("*", (c) => bytesReply(c, {}, content(), () => {}));
  const server = serve({ fetch: app.fetch, hostname: "127.0.0.1", port: 0 });
  await once(server, "listening");
  onTestFinished(() => server.close().closeAllConnections());
  return createClient({ url: `http://127.0.0.1:${server.address().port}` }).download({});
}

test.each([1, 2, 3, 4, 5])(
  "a download that fails after %i pieces is never whole",
  async (count) => {
    vi.spyOn(console, "error").mockImplementation(() => {});
    for (const size of [10, 70_000]) {
      for (const pause of [() => {}, turn]) {
        const download = await downloadOf(async function* () {
          for (let piece = 0; piece < count; piece++) {
            await pause();
            yield Buffer.alloc(size);
          }
          throw new Error("The file shrank");
        });
        await expect(buffer(download)).rejects.toMatchObject({ code: "connection-lost" });
      }
    }
  },
);

test("a download that nobody reads is ended", async () => {
  vi.useFakeTimers({ toFake: ["setTimeout", "clearTimeout"] });
  onTestFinished(() => void vi.useRealTimers());
  let hasEnded = false;
  const download = await downloadOf(async function* () {
    try {
      for (;;) yield await turn(Buffer.alloc(1024 * 1024));
    } finally {
      hasEnded = true;
    }
  });
  const reader = download[Symbol.asyncIterator]();
  let hasBegun = false;
  reader.next().then(() => (hasBegun = true));
  await vi.waitUntil(() => hasBegun, 30_000);
  await vi.waitUntil(() => vi.advanceTimersByTime(5 * 60_000) && hasEnded, 30_000);
  await expect(buffer(download)).rejects.toMatchObject({ code: "connection-lost" });
});
