import type { Offsets, StreamName } from "./command-wire.ts";
import { encodeFrame, encodeMessage } from "./wire.ts";

/** Each end holds the 100,000 characters that `/exec` answers with, at four bytes each. */
export const transcriptBytes = { head: 512 * 1024, tail: 1024 * 1024 };

/** Writes below this size are joined, so that a chatty command does not cost an object a byte. */
const smallPieceBytes = 4096;

/** Past this many pieces in a head or a tail, small ones are joined across the other stream's. */
const mostOrderedPieces = 4096;

interface Piece {
  order: number;
  data: Buffer;
}

/** Bytes of one stream, or how many are missing at this point. */
export type Passage = { stream: StreamName; data: Buffer } | { stream: StreamName; bytes: number };

/** The frames that replay a command's output from a place on. */
export function framesFrom(passages: readonly Passage[], from?: Offsets): Buffer[] {
  const unwanted = { stdout: 0, stderr: 0, ...from };
  return passages.flatMap((passage) => {
    const { stream } = passage;
    const length = "data" in passage ? passage.data.length : passage.bytes;
    const skipped = Math.min(unwanted[stream], length);
    unwanted[stream] -= skipped;
    if (skipped === length) return [];
    if ("data" in passage) return encodeFrame(stream, passage.data.subarray(skipped));
    return encodeMessage({ type: "gap", stream, bytes: length - skipped });
  });
}

class StreamRecord {
  readonly head: Piece[] = [];
  readonly tail: Piece[] = [];
  headBytes = 0;
  tailBytes = 0;
  droppedBytes = 0;

  append(data: Buffer, order: number): void {
    const forHead = data.subarray(0, transcriptBytes.head - this.headBytes);
    this.headBytes += extend(this.head, forHead, order);
    this.tailBytes += extend(this.tail, data.subarray(forHead.length), order);
    for (let first = this.tail[0]; first && this.tailBytes > transcriptBytes.tail; ) {
      const cut = Math.min(first.data.length, this.tailBytes - transcriptBytes.tail);
      first.data = first.data.subarray(cut);
      this.tailBytes -= cut;
      this.droppedBytes += cut;
      if (first.data.length === 0) this.tail.shift();
      first = this.tail[0];
    }
  }
}

function extend(pieces: Piece[], data: Buffer, order: number): number {
  const last = pieces.at(-1);
  if (data.length === 0) return 0;
  const mayJoin = last?.order === order || pieces.length >= mostOrderedPieces;
  if (last && mayJoin && last.data.length + data.length < smallPieceBytes) {
    last.data = unpooled(Buffer.concat([last.data, data]));
  } else {
    pieces.push({ order, data: data.length < smallPieceBytes ? unpooled(data) : data });
  }
  return data.length;
}

/** A small buffer is a part of Node's pool, and would keep a whole slab of that alive. */
function unpooled(data: Buffer): Buffer {
  const copy = Buffer.allocUnsafeSlow(data.length);
  data.copy(copy);
  return copy;
}

/** The head and tail of a command's two streams, in the order that they were written. */
export class Transcript {
  readonly written: Offsets = { stdout: 0, stderr: 0 };
  readonly #streams = { stdout: new StreamRecord(), stderr: new StreamRecord() };
  #current: StreamName = "stdout";
  /** Rises whenever the output changes stream. */
  #order = 0;

  append(stream: StreamName, data: Buffer): void {
    if (stream !== this.#current) this.#order++;
    this.#current = stream;
    this.written[stream] += data.length;
    this.#streams[stream].append(data, this.#order);
  }

  frames(from?: Offsets): Buffer[] {
    const passages = (["stdout", "stderr"] as const).flatMap((stream) => {
      const { head, tail, droppedBytes: bytes } = this.#streams[stream];
      const gap = { order: tail[0]?.order ?? 0, bytes };
      return [...head, gap, ...tail].map((piece) => ({ ...piece, stream }));
    });
    return framesFrom(
      passages.sort((a, b) => a.order - b.order),
      from,
    );
  }
}
