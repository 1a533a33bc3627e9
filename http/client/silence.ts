import { BerthError } from "../../actors/error.ts";
import type { Reply } from "./transport.ts";

/**
 * Sends a call, and counts its connection as lost once nothing has come for `silentMs`. The time
 * in which the caller does not read is not silence.
 */
export async function sendUnlessSilent(
  send: (signal: AbortSignal) => Promise<Reply>,
  silentMs: number,
  signal: AbortSignal | undefined,
): Promise<Reply> {
  const silence = new AbortController();
  const giveUp = (): void => {
    const message = `The server sent nothing for ${silentMs / 1000} s. The call may have taken effect; check that it runs.`;
    silence.abort(new BerthError("connection-lost", message, { details: { silentMs } }));
  };

  async function* watched<Chunk>(body: AsyncIterable<Chunk>): AsyncIterable<Chunk> {
    let timer = setTimeout(giveUp, silentMs);
    try {
      for await (const chunk of body) {
        clearTimeout(timer);
        yield chunk;
        timer = setTimeout(giveUp, silentMs);
      }
    } finally {
      clearTimeout(timer);
    }
  }

  const timer = setTimeout(giveUp, silentMs);
  const either = signal ? AbortSignal.any([signal, silence.signal]) : silence.signal;
  const reply = await send(either).finally(() => clearTimeout(timer));
  return { ...reply, text: () => watched(reply.text()), bytes: () => watched(reply.bytes()) };
}
