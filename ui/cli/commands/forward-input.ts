import { toFailure } from "../../../actors/error.ts";
import type { Client } from "../../../http/client.ts";
import { maxStdinBytes } from "../../../http/contract/commands.ts";
import type { Thread } from "./thread-call.ts";

export type CommandCall = Thread & { execId: string };

/** Sends input to a command, as fast as it reads, and then ends it. It may exit before that. */
export async function forwardInput(
  client: Client,
  call: CommandCall,
  chunks: AsyncIterable<Buffer>,
  { offset = 0, signal }: { offset?: number; signal?: AbortSignal } = {},
): Promise<void> {
  try {
    for await (const chunk of chunks) {
      for (let start = 0; start < chunk.length; start += maxStdinBytes) {
        const data = chunk.toString("base64", start, start + maxStdinBytes);
        ({ offset } = await client.stdin({ ...call, data, offset }, { signal }));
      }
    }
    await client.stdin({ ...call, offset, end: true }, { signal });
  } catch (error) {
    if (toFailure(error).code !== "not-running") throw error;
  }
}

/** Waits for `work`, unless what goes on beside it fails first. */
export function beside<Result>(work: Promise<Result>, aside: Promise<unknown>): Promise<Result> {
  return Promise.race([work, aside.then(() => work)]);
}
