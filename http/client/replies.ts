import { createParser, type EventSourceMessage } from "eventsource-parser";
import { BerthError } from "../../actors/error.ts";
import { errorBody } from "../contract/fields.ts";
import type { Operation } from "../contract/operation.ts";
import { connectionLost, type Reply } from "./transport.ts";

type Document = Record<string, unknown>;

/** The one document of a `json` or `slow` reply. */
export async function readDocument(request: () => Promise<Reply>): Promise<Document> {
  return documentOf(await request());
}

/** The events of a `stream` reply, up to one of a type in `lastEvent`. */
export async function* readEvents(
  request: () => Promise<Reply>,
  lastEvent: string | string[],
): AsyncIterable<Document> {
  const reply = await request();
  await expectType(reply, "text/event-stream");
  const messages: EventSourceMessage[] = [];
  const parser = createParser({ onEvent: (message) => messages.push(message) });
  let whole = false;
  try {
    // Reading on to the body's end, past the last event, frees the connection for the next call.
    for await (const text of reply.text()) {
      parser.feed(text);
      for (const { data } of messages.splice(0)) {
        const event = parse(data, reply);
        whole = [lastEvent].flat().includes(event.type as string);
        yield event;
      }
    }
  } catch (error) {
    if (!whole) throw error;
  }
  if (!whole) throw connectionLost(reply.origin);
}

/** The body of a `bytes` reply. */
export async function* readBytes(
  request: () => Promise<Reply>,
  { mediaType = "" }: Operation,
): AsyncIterable<Uint8Array> {
  const reply = await request();
  await expectType(reply, mediaType);
  yield* reply.bytes();
}

/** Any other reply is a refusal, or not Berth's. */
async function expectType(reply: Reply, mediaType: string): Promise<void> {
  if (reply.status === 200 && reply.mediaType.startsWith(mediaType)) return;
  await documentOf(reply);
  throw notBerth(reply);
}

async function documentOf(reply: Reply): Promise<Document> {
  let body = "";
  for await (const text of reply.text()) body += text;
  if (reply.status === 200 && /^ +$/.test(body)) throw connectionLost(reply.origin);
  const document = parse(body, reply);
  if (reply.status >= 300) throw notBerth(reply);
  return document;
}

/** Throws an error body whatever the status, since a slow reply has sent its 200 before it fails. */
function parse(json: string, reply: Reply): Document {
  let document: Document;
  try {
    document = JSON.parse(json);
  } catch (cause) {
    throw notBerth(reply, cause);
  }
  if (typeof document !== "object" || document === null) throw notBerth(reply);
  if (document.error === undefined) return document;

  const refusal = errorBody.safeParse(document);
  if (!refusal.success) throw notBerth(reply);
  const { error, code, ...details } = refusal.data;
  const message = error.startsWith(`${code}: `) ? error.slice(`${code}: `.length) : error;
  throw new BerthError(code, message, { details });
}

function notBerth({ origin, status }: Reply, cause?: unknown): BerthError {
  return new BerthError(
    "unexpected-answer",
    `The answer from ${origin} (HTTP ${status}) is not Berth's. Check the address, and any proxy in between.`,
    { details: { status }, cause },
  );
}
