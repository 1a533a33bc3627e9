import type { Readable } from "node:stream";
import type { z } from "zod";
import type { ThreadVisit } from "../../workers/threads/enter.ts";
import type { threadCall } from "../contract/threads.ts";
import type { Call } from "./handler.ts";

export type ThreadCall = z.output<typeof threadCall>;

export async function inWorkspace<const Result>(
  thread: ThreadCall,
  call: Call,
  use: (visit: ThreadVisit) => Promise<Result>,
): Promise<Result> {
  const visit = await call.bindings.enter(thread, "file");
  return use(visit).finally(visit.leave);
}

/** Stays in the workspace until the stream has ended, or its reader has left. */
export async function* fromWorkspace(
  thread: ThreadCall,
  call: Call,
  open: (visit: ThreadVisit) => Promise<Readable>,
): AsyncGenerator<Buffer, void> {
  const visit = await call.bindings.enter(thread, "file");
  const content = await open(visit).catch((error) => {
    visit.leave();
    throw error;
  });
  // Not `finally`: if the caller has left before the reply begins, nobody ends this generator.
  yield* whileWanted(
    content.once("close", () => visit.leave()),
    call,
  );
}

export async function readUpTo(
  maxBytes: number,
  content: Readable,
): Promise<{ bytes: Buffer; truncated: boolean }> {
  const chunks: Buffer[] = [];
  let size = 0;
  for await (const chunk of content) {
    size += (chunk as Buffer).length;
    chunks.push(chunk);
    if (size > maxBytes) break;
  }
  return { bytes: Buffer.concat(chunks, Math.min(size, maxBytes)), truncated: size > maxBytes };
}

/** Ends a stream when the caller leaves, even one that has nothing to say just then. */
export function whileWanted(content: Readable, { request: { signal } }: Call): Readable {
  if (signal.aborted) return content.destroy();
  signal.addEventListener("abort", () => content.destroy());
  return content;
}
