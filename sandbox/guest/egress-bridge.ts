import { once } from "node:events";
import { createServer, type Server, type Socket } from "node:net";
import { dialHost } from "./host-socket.ts";
import { proxyPort, socketNames } from "./layout.ts";

/** By `host:port` on the host's loopback. */
const bridges = new Map<string, Server>();

/** Brings the host's egress proxy to a loopback port. */
export function bridgeEgress(loopbackTargets: readonly string[]): void {
  listen("127.0.0.1", proxyPort);
  void bridgeLoopback(loopbackTargets);
}

/**
 * Clients skip a proxy for loopback addresses, so each allowed `host:port` on the host's own
 * loopback gets the same port here. One that is no longer allowed gives its port back.
 */
export async function bridgeLoopback(targets: readonly string[]): Promise<void> {
  for (const [target, server] of bridges) {
    if (targets.includes(target) && server.listening) continue;
    server.close();
    bridges.delete(target);
  }
  const opening = targets
    .filter((target) => !bridges.has(target))
    .map((target) => {
      const [, host = "", port] = /^\[?(.*?)\]?:(\d+)$/.exec(target) ?? [];
      const server = listen(host === "localhost" ? "127.0.0.1" : host, Number(port), target);
      bridges.set(target, server);
      return once(server, "listening");
    });
  await Promise.allSettled(opening);
}

export function isBridged(port: number): boolean {
  const isAtPort = ([target, { listening }]: [string, Server]): boolean =>
    listening && target.endsWith(`:${port}`);
  return port === proxyPort || [...bridges].some(isAtPort);
}

function listen(address: string, port: number, target?: string): Server {
  return createServer({ allowHalfOpen: true, noDelay: true }, async (client) => {
    client.on("error", () => {});
    const proxy = await dialHost(socketNames.egress, () => !client.destroyed);
    if (!proxy) return;
    proxy.allowHalfOpen = true;
    client.once("close", () => proxy.destroySoon());
    proxy.once("close", () => client.destroySoon());
    if (client.destroyed) proxy.destroy();
    if (target) await openTunnel(proxy, target);
    client.pipe(proxy).pipe(client);
  })
    .on("error", (error) => console.error(error))
    .listen(port, address);
}

/** Swallows the proxy's consent, and leaves a refusal for the client to read. */
function openTunnel(proxy: Socket, target: string): Promise<void> {
  proxy.write(`CONNECT ${target} HTTP/1.1\r\nHost: ${target}\r\n\r\n`);
  return new Promise((resolve) => {
    proxy.once("data", (answer) => {
      const consent = /^HTTP\/1\.1 200 .*\r\n\r\n/.exec(answer.toString("latin1"));
      proxy.pause().unshift(answer.subarray(consent?.[0].length ?? 0));
      resolve();
    });
  });
}
