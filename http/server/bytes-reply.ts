import type { Context } from "hono";
import type { Operation } from "../contract/operation.ts";
import type { Explain } from "./replies.ts";
import { stallMs } from "./upload-body.ts";

/** Reads the answer only as fast as the caller does. A failure midway breaks the connection. */
export async function bytesReply(
  c: Context,
  { mediaType = "application/octet-stream" }: Operation,
  answer: AsyncIterable<Uint8Array>,
  explain: Explain,
): Promise<Response> {
  const chunks = answer[Symbol.asyncIterator]();
  // A refusal is thrown from here, and so gets its own status.
  let first: IteratorResult<Uint8Array> | undefined = await chunks.next();
  let stall: NodeJS.Timeout | undefined;
  const cancel = async (): Promise<void> => {
    clearTimeout(stall);
    await chunks.return?.();
  };
  // Hono answers HEAD by dropping the body of a GET unread.
  if (c.req.method === "HEAD") {
    await cancel();
    return c.body(null, 200, { "Content-Type": mediaType });
  }

  const body = new ReadableStream<Uint8Array>({
    async pull(controller) {
      clearTimeout(stall);
      try {
        const next = first ?? (await chunks.next());
        first = undefined;
        if (next.done) return controller.close();
        controller.enqueue(next.value);
        stall = setTimeout(() => c.env.outgoing.destroy(), stallMs).unref();
      } catch (thrown) {
        if (!c.req.raw.signal.aborted) explain(thrown);
        controller.error(thrown);
      }
    },
    cancel,
  });
  return c.body(body, 200, { "Content-Type": mediaType });
}
