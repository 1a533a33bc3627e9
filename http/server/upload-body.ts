import type { IncomingMessage } from "node:http";
import { BerthError } from "../../actors/error.ts";

/** A transfer holds a slot and its workspace, so one whose caller has stalled must end. */
export const stallMs = 5 * 60_000;

/**
 * A request's body, read only as fast as it is used. It is Node's own stream, since Node 20's web
 * stream of it would hold a gigabyte. Leaving it early keeps the connection, for the refusal.
 */
export async function* uploadBody(incoming: IncomingMessage): AsyncGenerator<Buffer, void> {
  const silence = setTimeout(() => incoming.destroy(), stallMs).unref();
  try {
    for await (const chunk of incoming.iterator({ destroyOnReturn: false })) {
      yield chunk;
      silence.refresh();
    }
  } catch (cause) {
    throw new BerthError("bad-request", "The upload was cut off. Nothing was changed.", { cause });
  } finally {
    clearTimeout(silence);
  }
}
