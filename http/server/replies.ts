import type { Context } from "hono";
import { stream, streamSSE } from "hono/streaming";
import type { StreamingApi } from "hono/utils/stream";
import type { Failure } from "../../actors/error.ts";
import { heartbeatMs } from "../contract/limits.ts";
import type { Operation } from "../contract/operation.ts";
import { bodyOf, statusOf } from "./errors.ts";

/** Turns what a handler threw into its failure, and logs one that nobody planned for. */
export type Explain = (thrown: unknown) => Failure;

/** A call with no status left to decide sends its headers after this long. */
const earlyHeadersMs = 1000;

/** These refuse the call itself, so they keep their status even where failures are answers. */
const refusals = new Set(["not-onboarded", "stale-fence"]);

/** What `work` gives within that time, or undefined. */
async function within<Value>(ms: number, work: Promise<Value>): Promise<Value | undefined> {
  let timer: NodeJS.Timeout | undefined;
  const late = new Promise<undefined>((resolve) => {
    timer = setTimeout(() => resolve(undefined), ms);
  });
  return Promise.race([work, late]).finally(() => clearTimeout(timer));
}

async function beating(out: StreamingApi, beat: string, work: () => Promise<void>): Promise<void> {
  const timer = setInterval(() => void out.write(beat), heartbeatMs);
  await out.write(beat);
  await work().finally(() => clearInterval(timer));
}

export async function slowReply(
  c: Context,
  { failsWith }: Operation,
  answer: Promise<object>,
  explain: Explain,
): Promise<Response> {
  const outcome = answer.then(
    (body) => ({ body, status: 200 as const }),
    (thrown) => {
      const failure = explain(thrown);
      const status = failsWith && !refusals.has(failure.code) ? 200 : statusOf(failure);
      return { body: { ...failsWith, ...bodyOf(failure) }, status };
    },
  );
  const early = await within(failsWith ? earlyHeadersMs : heartbeatMs, outcome);
  if (early) return c.json(early.body, early.status);

  c.header("Content-Type", "application/json");
  return stream(c, (out) =>
    beating(out, " ", async () => void (await out.write(JSON.stringify((await outcome).body)))),
  );
}

/** A command's output is base64 and needs no escaping, which would be most of a stream's cost. */
function encodeEvent(event: { type?: unknown; data?: unknown }): Buffer | string {
  const { data, ...rest } = event;
  const isOutput = typeof data === "string" && (event.type === "stdout" || event.type === "stderr");
  if (!isOutput) return `data: ${JSON.stringify(event)}\n\n`;
  return Buffer.from(`data: ${JSON.stringify(rest).slice(0, -1)},"data":"${data}"}\n\n`, "latin1");
}

export async function streamReply(
  c: Context,
  answer: AsyncIterable<object>,
  explain: Explain,
): Promise<Response> {
  const events = answer[Symbol.asyncIterator]();
  const first = events.next();
  // A prompt refusal is thrown from here, and so gets its own status.
  await within(earlyHeadersMs, first);

  return streamSSE(c, (out) =>
    beating(out, ":\n\n", async () => {
      try {
        for (let next = await first; !next.done && !out.aborted; next = await events.next()) {
          await out.write(encodeEvent(next.value));
        }
      } catch (thrown) {
        await out.writeSSE({ event: "error", data: JSON.stringify(bodyOf(explain(thrown))) });
      } finally {
        await events.return?.();
      }
    }),
  );
}
