import { BerthError } from "../actors/error.ts";
import { readBytes, readDocument, readEvents } from "./client/replies.ts";
import { sendUnlessSilent } from "./client/silence.ts";
import { type Server, send } from "./client/transport.ts";
import type { Operation } from "./contract/operation.ts";
import {
  type Answer,
  type Input,
  type OperationName,
  type Operations,
  type Output,
  operations,
} from "./contract/operations.ts";

export type { Answer, Input, OperationName, Output };
export { BerthError };

export interface ClientOptions {
  /** Where the server listens. A path is kept, for a server behind a proxy. */
  url: string;
  /** The bearer. Only `healthz` works without one. */
  token?: string;
}

export interface CallOptions {
  /** Aborting stops the wait, and throws the signal's reason. The server's work goes on. */
  signal?: AbortSignal;
  /** The connection counts as lost after this long without a byte. Heartbeats are 15 s apart. */
  silenceMs?: number;
}

/** One method per operation. The input may be left out where it has no required field. */
export type Client = {
  [Name in OperationName]: Record<never, never> extends Input<Name>
    ? (input?: Input<Name>, options?: CallOptions) => Answer<Name>
    : (input: Input<Name>, options?: CallOptions) => Answer<Name>;
};

type StreamName = {
  [Name in OperationName]: Operations[Name]["reply"] extends "stream" ? Name : never;
}[OperationName];

/** A proxy can end a broken stream politely, so only its last event proves a stream whole. */
const lastEvents: { [Name in StreamName]: Output<Name>["type"] | Output<Name>["type"][] } = {
  progress: "settled",
  execStream: "exit",
  logs: ["exit", "running"],
  opStream: "verdict",
  events: "done",
  watchFiles: "end",
};

/**
 * A typed client of one server. A refusal, and a failure on the way, is a `BerthError`. A stream's
 * request is sent when its iteration starts, and leaving the iteration closes it.
 *
 * @example
 * const berth = createClient({ url: "http://127.0.0.1:7420", token });
 * const thread = { resource: "repo:jshttp/vary", threadKey: "job:fix-login" };
 * await berth.attach({ ...thread, refHint: "master" });
 * const { exitCode, stdout } = await berth.exec({ ...thread, command: "npm test" });
 */
export function createClient({ url, token }: ClientOptions): Client {
  const server: Server = { url: checkedUrl(url), token: checkedToken(token) };
  const methods = Object.entries<Operation>(operations).map(([name, operation]) => [
    name,
    (input: object = {}, { signal, silenceMs }: CallOptions = {}) => {
      const sendWith = (ending?: AbortSignal) => send(server, operation, input, ending);
      const request = () =>
        silenceMs ? sendUnlessSilent(sendWith, silenceMs, signal) : sendWith(signal);
      if (operation.reply === "bytes") return readBytes(request, operation);
      return operation.reply === "stream"
        ? readEvents(request, lastEvents[name as StreamName])
        : readDocument(request);
    },
  ]);
  return Object.fromEntries(methods) as Client;
}

function checkedUrl(url: string): URL {
  if (URL.canParse(url) && /^https?:\/\//i.test(url)) return new URL(url);
  throw new BerthError(
    "invalid-url",
    `"${url}" is not a server's URL. It must look like http://127.0.0.1:7420.`,
  );
}

function checkedToken(token: string | undefined): string | undefined {
  if (!token || /^[ -~]+$/.test(token)) return token;
  throw new BerthError(
    "invalid-token",
    "The token holds a line break or another character that a header cannot carry. Copy it again.",
  );
}
