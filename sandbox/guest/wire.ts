/**
 * What the host and the agent say to each other. A connection carries one request and its
 * replies, so each call has back-pressure and cancellation of its own. Both directions are
 * frames: a kind byte, a 32-bit length, and that many bytes.
 */
import type { CommandReply, CommandRequest, StreamName } from "./command-wire.ts";

import type { FileQuery, FileWrite } from "./files/calls.ts";

export const limitNames = ["memory", "processes", "disk", "host-disk"] as const;

export type LimitName = (typeof limitNames)[number];

export const killedExitCode = 137;

/** What a layer that is over its disk limit may still write, since git writes in order to delete. */
export const overDiskSlackBytes = 16 * 1024 * 1024;

export type Request =
  | CommandRequest
  /** Kills what is to blame for passing a limit. */
  | { op: "enforce"; limit: LimitName }
  | { op: "files"; query: FileQuery }
  /** After `accepted` come the content's `data` frames, then the message `{}`. */
  | { op: "write"; write: FileWrite }
  /** After `accepted`, `data` frames go both ways. */
  | { op: "connect"; port: number }
  /** Sets which of the host's loopback ports appear in the sandbox. */
  | { op: "bridge"; targets: readonly string[] }
  | { op: "stop" };

/** The id of the command that warms a new sandbox up. It is nobody's work. */
export const rehearsalId = "rehearsal";

export type Reply =
  | CommandReply
  | { type: "accepted" }
  | { type: "done"; count: number }
  | { type: "gap"; stream: StreamName; bytes: number }
  | {
      type: "exit";
      exitCode: number;
      timedOut: boolean;
      limit?: LimitName;
      backgroundLimit?: LimitName;
      /** Where the host's notices begin. */
      stderrBytes: number;
    }
  | { type: "error"; code: string; message: string };

const kinds = ["message", "data", "stdout", "stderr"] as const;

export interface Frame {
  kind: (typeof kinds)[number];
  payload: Buffer;
}

const headerBytes = 5;

/** Holds the longest command with its environment, even if JSON escapes every character. */
export const maxFrameBytes = 8 * 1024 * 1024;

export function encodeFrame(kind: Frame["kind"], payload: Uint8Array): Buffer {
  const frame = Buffer.allocUnsafe(headerBytes + payload.length);
  frame.writeUInt8(kinds.indexOf(kind), 0);
  frame.writeUInt32BE(payload.length, 1);
  frame.set(payload, headerBytes);
  return frame;
}

export function encodeMessage(message: Request | Reply | Record<string, never>): Buffer {
  return encodeFrame("message", Buffer.from(JSON.stringify(message)));
}

/** Ends where the source does, dropping a frame that was cut off. Throws on a malformed one. */
export async function* readFrames(
  source: AsyncIterable<Buffer> | Buffer[],
): AsyncGenerator<Frame, void> {
  let chunks: Buffer[] = [];
  let heldBytes = 0;
  let neededBytes = headerBytes;
  for await (const chunk of source) {
    chunks.push(chunk);
    heldBytes += chunk.length;
    if (heldBytes < neededBytes) continue;
    let rest = chunks.length === 1 ? chunk : Buffer.concat(chunks);
    for (neededBytes = headerBytes; rest.length >= headerBytes; neededBytes = headerBytes) {
      const kind = kinds[rest.readUInt8(0)];
      neededBytes += rest.readUInt32BE(1);
      if (!kind || neededBytes > maxFrameBytes) throw new RangeError("Malformed frame");
      if (rest.length < neededBytes) break;
      yield { kind, payload: rest.subarray(headerBytes, neededBytes) };
      rest = rest.subarray(neededBytes);
    }
    chunks = rest.length > 0 ? [rest] : [];
    heldBytes = rest.length;
  }
}
