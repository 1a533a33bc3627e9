import { type ClientRequest, request as httpRequest, type IncomingMessage } from "node:http";
import { Readable } from "node:stream";
import { BerthError } from "../../actors/error.ts";
import type { Operation } from "../contract/operation.ts";

/** Room for a few lost packets. The kernel alone would wait for two minutes. */
const connectTimeoutMs = 10_000;

type Body = string | Uint8Array | AsyncIterable<Uint8Array>;

export interface Server {
  url: URL;
  token: string | undefined;
}

export interface Reply {
  origin: string;
  status: number;
  mediaType: string;
  /** The body, in one form or the other, read from the socket only as fast as it is consumed. */
  text(): AsyncIterable<string>;
  bytes(): AsyncIterable<Uint8Array>;
}

/**
 * Sends one call. This is `node:http` and not `fetch`, which gives up after 300 s of silence,
 * refuses some ports, and is slow to load for a program that makes a single call.
 */
export async function send(
  server: Server,
  { method, path, reply, mediaType = "application/json", contentType }: Operation,
  input: object,
  signal: AbortSignal | undefined,
): Promise<Reply> {
  const url = new URL(server.url.pathname.replace(/\/+$/, "") + path, server.url);
  const { content, ...rest } = input as { content?: Body };
  if (method === "GET" || contentType) url.search = query(rest);
  const body = contentType ? content : method === "POST" ? JSON.stringify(input) : undefined;
  const headers = {
    accept: reply === "stream" ? "text/event-stream" : mediaType,
    ...(server.token && { authorization: `Bearer ${server.token}` }),
    ...(body && { "content-type": contentType ?? "application/json" }),
  };
  const open = url.protocol === "https:" ? (await import("node:https")).request : httpRequest;

  signal?.throwIfAborted();
  const request = open(url, { method, headers, signal });
  const response = await Promise.race([
    responseTo(request, url.origin),
    write(request, body),
  ]).catch((error: unknown) => {
    signal?.throwIfAborted();
    throw error;
  });
  return {
    origin: url.origin,
    status: response.statusCode ?? 0,
    mediaType: response.headers["content-type"] ?? "",
    text: () => bodyOf(response.setEncoding("utf8"), url.origin, signal),
    bytes: () => bodyOf(response, url.origin, signal),
  };
}

export function connectionLost(origin: string, cause?: unknown): BerthError {
  return new BerthError(
    "connection-lost",
    `The connection to ${origin} ended before the answer did. The call may have taken effect; check that the server runs.`,
    { cause },
  );
}

function query(input: object): string {
  const given = Object.entries(input).filter(([, value]) => value !== undefined);
  if (given.some(([, value]) => /\p{Surrogate}/u.test(String(value)))) {
    const advice = "Upload under another name and then move it, or upload its folder.";
    throw new BerthError("bad-request", `A query can hold only UTF-8. ${advice}`);
  }
  return new URLSearchParams(given).toString();
}

/** Rejects if the body's source fails, and otherwise never settles: the response tells the rest. */
function write(request: ClientRequest, body: Body | undefined): Promise<never> {
  return new Promise((_, reject) => {
    if (typeof body !== "object" || body instanceof Uint8Array) return void request.end(body);
    const source = Readable.from(body, { objectMode: false }).on("error", (error) => {
      reject(error);
      request.destroy();
    });
    source.pipe(request).once("close", () => source.destroy());
    // A refusal can come before the body's end.
    request.once("response", (response) => {
      source.unpipe(request);
      response.once("close", () => request.writableEnded || request.destroy());
    });
  });
}

function responseTo(request: ClientRequest, origin: string): Promise<IncomingMessage> {
  request.once("socket", (socket) => {
    if (!socket.connecting) return;
    const giveUp = () => request.destroy(new Error(`no connection in ${connectTimeoutMs} ms`));
    const timer = setTimeout(giveUp, connectTimeoutMs);
    socket.once("connect", () => clearTimeout(timer)).once("close", () => clearTimeout(timer));
  });
  return new Promise((resolve, reject) => {
    request.once("response", resolve).on("error", (cause: NodeJS.ErrnoException) => {
      const wasConnected = cause.code === "ECONNRESET" || cause.code === "EPIPE";
      reject(wasConnected ? connectionLost(origin, cause) : unreachable(origin, cause));
    });
  });
}

function unreachable(origin: string, cause: NodeJS.ErrnoException): BerthError {
  return new BerthError(
    "unreachable",
    `No Berth server answers at ${origin} (${cause.code ?? cause.message}). Check the address, and that \`berth serve\` runs there.`,
    { cause },
  );
}

async function* bodyOf<Chunk>(
  response: IncomingMessage,
  origin: string,
  signal: AbortSignal | undefined,
): AsyncIterable<Chunk> {
  try {
    yield* response;
  } catch (cause) {
    signal?.throwIfAborted();
    throw connectionLost(origin, cause);
  }
}
