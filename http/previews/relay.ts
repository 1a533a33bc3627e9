import {
  type ClientRequest,
  createServer,
  type IncomingHttpHeaders,
  IncomingMessage,
  type Server,
  type ServerOptions,
  ServerResponse,
} from "node:http";
import type { Socket } from "node:net";
import { type Duplex, pipeline } from "node:stream";
import type { Failure } from "../../actors/error.ts";
import { endToEnd } from "../../sandbox/egress/end-to-end.ts";

/** One step of a request's way to a workspace. */
export interface Hop {
  /** Makes the next request, with these headers or its own version of them. */
  send(headers: IncomingHttpHeaders): ClientRequest;
  answerHeaders?(headers: IncomingHttpHeaders): IncomingHttpHeaders;
}

const webSocketHeaders = { connection: "Upgrade", upgrade: "websocket" };

/** The responses that stand for a connection which has left its HTTP server. */
const upgrades = new WeakSet<ServerResponse>();

/** Passes a request on and its answer back, as streams. Rejects if no answer can be given. */
export function relay(request: IncomingMessage, response: ServerResponse, hop: Hop): Promise<void> {
  const { answerHeaders = (headers) => headers } = hop;
  const isUpgrade = upgrades.has(response);
  const outgoing = hop.send({ ...endToEnd(request.headers), ...(isUpgrade && webSocketHeaders) });
  response.once("close", () => outgoing.destroy());
  if (isUpgrade) outgoing.end();
  else request.pipe(outgoing);

  const answered = new Promise<[IncomingMessage, Duplex?]>((resolve, reject) => {
    outgoing.on("error", reject).once("close", () => reject(new Error("it hung up")));
    outgoing.once("response", (answer) => resolve([answer.on("error", () => {})]));
    if (!isUpgrade) return;
    outgoing.once("upgrade", (answer, server, head) => {
      server.on("error", () => {}).unshift(head);
      resolve([answer, server]);
    });
  });
  return answered.then(([answer, server]) => {
    const { "transfer-encoding": _, ...headers } = answerHeaders(endToEnd(answer.headers));
    if (server) return splice(request.socket, server, { ...headers, ...webSocketHeaders });
    const { statusCode = 0 } = answer;
    if (statusCode < 200) throw new Error(`its status was ${statusCode}`);
    // Sends the headers now, and byte for byte. `flushHeaders` would encode them as UTF-8.
    response.writeHead(statusCode, headers).write("", "latin1");
    pipeline(answer, response, () => {});
  });
}

/** In plain text, since a person at a browser reads it. */
export function refuse(response: ServerResponse, status: number, { code, message }: Failure): void {
  if (response.headersSent) return void response.destroy();
  response.writeHead(status, {
    "content-type": "text/plain; charset=utf-8",
    "x-content-type-options": "nosniff",
    "cache-control": "no-store",
    ...(status === 401 && { "www-authenticate": "Bearer" }),
  });
  response.end(`${code}: ${message}\n`);
}

/**
 * An HTTP server that hands `serve` the WebSocket requests that it `wants`, like any other request.
 * `endWebSockets` ends them, which `closeAllConnections` does not.
 */
export function createRelayServer(
  options: ServerOptions,
  wants: (request: IncomingMessage) => boolean,
  serve: (request: IncomingMessage, response: ServerResponse) => void,
): { server: Server; endWebSockets(): void } {
  /** Any other offer, such as Java's of HTTP/2, stays a request. Node 20 has no option for that. */
  class Request extends IncomingMessage {
    declare offersUpgrade: boolean;
    get upgrade(): boolean {
      return this.offersUpgrade && /^websocket$/i.test(this.headers.upgrade ?? "") && wants(this);
    }
    set upgrade(isOffered: boolean) {
      this.offersUpgrade = isOffered;
    }
  }
  const open = new Set<Socket>();
  const server = createServer({ ...options, IncomingMessage: Request }, serve);
  server.on("upgrade", (request: IncomingMessage, socket: Socket, head: Buffer) => {
    socket.on("error", () => {}).unshift(head);
    open.add(socket.once("close", () => open.delete(socket)));
    socket.once("end", () => socket.destroySoon());
    const response = new ServerResponse(request);
    response.shouldKeepAlive = false;
    response.assignSocket(socket);
    upgrades.add(response.once("finish", () => socket.destroySoon()));
    serve(request, response);
  });
  function endWebSockets(): void {
    for (const socket of open) socket.destroy();
  }
  return { server, endWebSockets };
}

function splice(client: Socket, server: Duplex, headers: IncomingHttpHeaders): void {
  if (client.destroyed) return void server.destroy();
  client.write(consent(headers));
  client.once("close", () => server.destroy());
  server.once("close", () => client.destroySoon());
  client.pipe(server).pipe(client);
}

function consent(headers: IncomingHttpHeaders): Buffer {
  const lines = Object.entries(headers).flatMap(([name, values = []]) =>
    [values].flat().map((value) => `${name}: ${value}`),
  );
  return Buffer.from(["HTTP/1.1 101 Switching Protocols", ...lines, "", ""].join("\r\n"), "latin1");
}
