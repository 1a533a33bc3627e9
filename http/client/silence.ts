import { clearImmediate, setImmediate } from "node:timers";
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

  /** If this process was too busy to read, what has come meanwhile is read before the verdict. */
  const listen = (): (() => void) => {
    let verdict: NodeJS.Immediate | undefined;
    const timer = setTimeout(() => {
      verdict = setImmediate(giveUp);
    }, silentMs);
    return () => {
      clearTimeout(timer);
      clearImmediate(verdict);
    };
  };

  async function* watched<Chunk>(body: AsyncIterable<Chunk>): AsyncIterable<Chunk> {
    let heard = listen();
    try {
      for await (const chunk of body) {
        heard();
        yield chunk;
        heard = listen();
      }
    } finally {
      heard();
    }
  }

  const either = signal ? AbortSignal.any([signal, silence.signal]) : silence.signal;
  const reply = await send(either).finally(listen());
  return { ...reply, text: () => watched(reply.text()), bytes: () => watched(reply.bytes()) };
}
