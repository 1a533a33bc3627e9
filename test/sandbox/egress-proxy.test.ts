import { once } from "node:events";
import { createServer } from "node:http";
import { connect, createServer as createSocketServer } from "node:net";
import { buffer } from "node:stream/consumers";
import { expect, it } from "vitest";
import { EgressProxy } from "#berth/sandbox/egress/proxy";
import { Refusals } from "#berth/sandbox/egress/refusals";
import { Registries } from "#berth/sandbox/egress/registries";
import { Sources } from "#berth/sandbox/egress/sources";
import { Upstream } from "#berth/sandbox/egress/upstream";
import { listen } from "./harness.ts";

/** As UTF-8 bytes. The low bytes of the name's first two letters are a line break. */
const disposition = Buffer.from("attachment; filename=čĊ日本.txt").toString("latin1");

const received = [];
const site = createServer((request, response) => {
  received.push(request);
  if (request.url === "/silent") return;
  if (request.url !== "/file") return response.end(request.url);
  const head = `Content-Length: 2\r\nContent-Disposition: ${disposition}`;
  request.socket.end(`HTTP/1.1 200 OK\r\nConnection: close\r\n${head}\r\n\r\nok`, "latin1");
});
site.keepAliveTimeout = 0;
const host = `127.0.0.1:${await listen(site)}`;

const config = { registries: {}, credentials: {}, certificates: [], proxies: { except: "" } };
const logged = [];
const proxy = new EgressProxy({
  registries: new Registries(config, new Sources([], undefined)),
  upstream: new Upstream(config),
  log: { info: (_, message) => logged.push(message) },
});
const caller = { layer: "", allowHosts: () => [host], refusals: new Refusals(() => undefined) };
const port = await listen(
  createSocketServer({ allowHalfOpen: true }, (socket) => proxy.accept(socket, caller)),
);

const ask = (path, headers = "", at = host) =>
  `GET http://${at}${path} HTTP/1.1\r\nHost: ${at}\r\n${headers}\r\n`;
const last = "Connection: close\r\n";

function send(requests) {
  received.length = 0;
  const socket = connect(port, "127.0.0.1").on("error", () => {});
  socket.write(requests, "latin1");
  return socket;
}

const answerTo = async (requests) => (await buffer(send(requests))).toString("latin1");

it("passes a file name that is not ASCII both ways, byte for byte", async () => {
  const headers = `${last}Content-Length: 1\r\nContent-Disposition: ${disposition}\r\n`;
  expect(await answerTo(`${ask("/file", headers)}x`)).toContain(disposition);
  expect(received[0].headers["content-disposition"]).toBe(disposition);
});

it("serves pipelined requests in turn, and hangs up on a flood of them", async () => {
  expect(await answerTo(ask("/a") + ask("/b") + ask("/c", last))).toMatch(/\/a.*\/b.*\/c$/s);

  const socket = send(ask("/silent")).resume();
  await expect.poll(() => received).toHaveLength(1);
  socket.write(ask("/silent").repeat(100));
  await expect.poll(() => received[0].socket.destroyed).toBe(true);
  expect(received).toHaveLength(1);
});

it("opens no tunnel behind another request", async () => {
  const socket = send(ask("/silent")).resume();
  await expect.poll(() => received).toHaveLength(1);
  socket.write(`CONNECT ${host} HTTP/1.1\r\nHost: ${host}\r\n\r\n`);
  await expect.poll(() => socket.destroyed).toBe(true);
  expect(socket.bytesRead).toBe(0);
});

it("keeps no connection for an upload that was answered early, and then left", async () => {
  const socket = send(`${ask("/early", "Content-Length: 100\r\n")}x`);
  await once(socket, "data");
  socket.destroy();
  await expect.poll(() => received[0].socket.destroyed).toBe(true);
});

it("logs only a sandbox's first hundred refusals", async () => {
  for (let count = 0; count < 110; count++) {
    expect(await answerTo(ask("/", last, "127.0.0.1:1"))).toContain("egress-denied");
  }
  expect(logged).toHaveLength(100);
});
