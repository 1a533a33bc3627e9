import { once } from "node:events";
import { createServer } from "node:http";
import { text } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";
import { BerthError, createClient } from "berth-runtime/client";
import { describe, expect, onTestFinished, test } from "vitest";

// A stand-in server gives the answers that a healthy Berth does not: cut, foreign or endless.
async function serving(handle, path = "") {
  const server = createServer(handle).listen(0, "127.0.0.1");
  await once(server, "listening");
  const close = () => server.close().closeAllConnections();
  onTestFinished(close);
  const url = `http://127.0.0.1:${server.address().port}`;
  return { client: createClient({ url: url + path, token: "secret" }), url, close };
}

const call = { resource: "repo:a/b", threadKey: "job:1", command: "true" };
const event = (data) => `data: ${JSON.stringify(data)}\n\n`;
const output = { type: "stdout", data: "aGk=" };
const exit = { type: "exit", exitCode: 0, timedOut: false };
const startStream = (response) => response.writeHead(200, { "content-type": "text/event-stream" });

async function collect(stream, events = []) {
  for await (const item of stream) events.push(item);
  return events;
}

describe("a call", () => {
  test("carries the bearer, and its input as a query or a body, under the URL's path", async () => {
    const { client } = await serving(async (request, response) => {
      const { method, url, headers } = request;
      const body = await text(request);
      response.end(JSON.stringify({ method, url, body, bearer: headers.authorization }));
    }, "/berth/");
    expect(await client.threads({ after: "a&b=c", resource: undefined })).toEqual({
      method: "GET",
      url: "/berth/threads?after=a%26b%3Dc",
      body: "",
      bearer: "Bearer secret",
    });
    expect(await client.exec(call)).toMatchObject({ method: "POST", body: JSON.stringify(call) });
  });

  test.each([409, 200])("throws an error body that comes with status %i", async (status) => {
    const body = {
      error: "needs-ref: Name a ref.",
      code: "needs-ref",
      needs: "ref",
      defaultRef: "x",
    };
    const { client } = await serving((_, response) => {
      response.writeHead(status).end(`  ${JSON.stringify(body)}`);
    });
    for (const answer of [() => client.attach(call), () => collect(client.execStream(call))]) {
      const error = await answer().catch((thrown) => thrown);
      expect(error).toBeInstanceOf(BerthError);
      expect(error).toMatchObject({ code: "needs-ref", message: "Name a ref." });
      expect(error.details).toEqual({ needs: "ref", defaultRef: "x" });
    }
  });

  test.each([
    [502, "<html>Bad Gateway</html>"],
    [404, '{"message":"Not Found"}'],
    [401, '{"error":{"reason":"sign in"}}'],
    [200, "null"],
  ])("says that a %i with %s is not Berth's", async (status, body) => {
    const { client } = await serving((_, response) => response.writeHead(status).end(body));
    await expect(client.residents()).rejects.toMatchObject({
      code: "unexpected-answer",
      details: { status },
    });
  });

  test("names the address at which nothing answers", async () => {
    const { client, url, close } = await serving(() => {});
    close();
    await expect(client.healthz()).rejects.toMatchObject({
      code: "unreachable",
      message: expect.stringContaining(url),
    });
  });

  test.each([
    ["before any answer", (response) => response.destroy()],
    ["after its heartbeats", (response) => response.end("  ")],
  ])("that is cut %s is a lost connection", async (_, cut) => {
    const { client } = await serving((_, response) => cut(response));
    await expect(client.exec(call)).rejects.toMatchObject({ code: "connection-lost" });
  });

  test("ends with its signal's reason", async () => {
    const controller = new AbortController();
    const { client } = await serving(() => controller.abort("enough"));
    await expect(client.exec(call, controller)).rejects.toBe("enough");
  });
});

describe("a stream", () => {
  test("gives its events however their bytes are split, without heartbeats", async () => {
    const events = [{ type: "output", text: "naïve ✓" }, { type: "settled" }];
    const { client } = await serving(async (_, response) => {
      startStream(response);
      for (const byte of Buffer.from(`:\n\n${events.map(event).join(": beat\n\n")}`)) {
        await new Promise((sent) => response.write(Buffer.of(byte), () => setImmediate(sent)));
      }
      response.end();
    });
    expect(await collect(client.progress(call))).toEqual(events);
  });

  test.each([
    ["connection-lost", "is reset", (response) => response.destroy()],
    ["connection-lost", "ends early", (response) => response.end()],
    ["connection-lost", "ends in an event", (response) => response.end(event(exit).slice(0, -5))],
    [
      "exec-lost",
      "has an error event",
      (response) =>
        response.end(`event: error\n${event({ error: "exec-lost: ?", code: "exec-lost" })}`),
    ],
  ])("fails with %s if it %s, after the events before that", async (code, _, cut) => {
    const { client } = await serving((_, response) => {
      startStream(response).write(event(output), () => cut(response));
    });
    const events = [];
    await expect(collect(client.execStream(call), events)).rejects.toMatchObject({ code });
    expect(events).toEqual([output]);
  });

  test("holds the server back while nobody reads, and closes when the reader leaves", async () => {
    const large = event({ type: "stdout", data: "A".repeat(2 ** 20) });
    let sent = 0;
    let closed: Promise<unknown>;
    const { client } = await serving(async (_, response) => {
      closed = once(startStream(response), "close");
      for (; sent < 200 && !response.destroyed; sent++) {
        await new Promise((written) => response.write(large, written));
      }
    });
    for await (const _ of client.execStream(call)) {
      await sleep(1000);
      expect(sent).toBeLessThan(50);
      break;
    }
    await closed;
  });
});

test.each([
  ["invalid-url", { url: "localhost:7420" }],
  ["invalid-token", { url: "http://127.0.0.1:7420", token: "two\nlines" }],
])("a client is refused with %s", (code, options) => {
  expect(() => createClient(options)).toThrow(expect.objectContaining({ code }));
});
