import {
  closeSync,
  openSync,
  readdirSync,
  readFileSync,
  rmSync,
  statSync,
  writeFileSync,
} from "node:fs";
import type { Offsets } from "./command-wire.ts";
import { guestPaths } from "./layout.ts";
import { framesFrom, type Passage } from "./transcript.ts";
import { encodeMessage, type Reply, readFrames } from "./wire.ts";

/**
 * Finished commands' results are appended to numbered segments, since making a file costs more
 * than a short command. Each boot starts a segment, so a record that was cut off is always last.
 */
const segmentBytes = 4 * 1024 * 1024;

/** Past either bound, the oldest segments go. */
const journalLimit = { segments: 256, bytes: 32 * 1024 * 1024 };

/** A record is an id, a 32-bit length, and the frames that replay the command. */
const idBytes = 32;
const headerBytes = idBytes + 4;

let current: { descriptor: number; bytes: number } | undefined;

export function saveResult(id: string, frames: readonly Buffer[]): void {
  const record = Buffer.concat([Buffer.alloc(headerBytes), ...frames]);
  record.write(id, 0, idBytes);
  record.writeUInt32BE(record.length - headerBytes, idBytes);
  if (!current || current.bytes >= segmentBytes) current = startSegment();
  const { bytes } = current;
  // If the write fails halfway, the segment counts as full.
  current.bytes = segmentBytes;
  writeFileSync(current.descriptor, record);
  current.bytes = bytes + record.length;
}

/** The frames that replay a finished command from a place on, unless it is no longer kept. */
export async function replayResult(id: string, from?: Offsets): Promise<Buffer[] | undefined> {
  const record = loadResult(id);
  if (!record || !from) return record && [record];
  const passages: Passage[] = [];
  for await (const { kind, payload } of readFrames([record])) {
    if (kind === "stdout" || kind === "stderr") {
      passages.push({ stream: kind, data: payload });
      continue;
    }
    const reply: Reply = JSON.parse(payload.toString());
    if (reply.type !== "gap") return [...framesFrom(passages, from), encodeMessage(reply)];
    passages.push(reply);
  }
  return undefined;
}

function loadResult(id: string): Buffer | undefined {
  for (const number of segmentsNewestFirst()) {
    const segment = readFileSync(pathOf(number));
    for (let start = 0; start + headerBytes <= segment.length; ) {
      const end = start + headerBytes + segment.readUInt32BE(start + idBytes);
      const isWanted = segment.toString("latin1", start, start + idBytes) === id;
      if (isWanted && end <= segment.length) return segment.subarray(start + headerBytes, end);
      start = end;
    }
  }
  return undefined;
}

const pathOf = (number: number): string => `${guestPaths.journal}/${number}`;

function segmentsNewestFirst(): number[] {
  return readdirSync(guestPaths.journal)
    .map(Number)
    .sort((a, b) => b - a);
}

function startSegment(): NonNullable<typeof current> {
  const numbers = segmentsNewestFirst();
  let keptBytes = segmentBytes;
  for (const [age, number] of numbers.entries()) {
    keptBytes += statSync(pathOf(number)).size;
    if (keptBytes > journalLimit.bytes || age >= journalLimit.segments) rmSync(pathOf(number));
  }
  const descriptor = openSync(pathOf((numbers[0] ?? 0) + 1), "a");
  if (current) closeSync(current.descriptor);
  return { descriptor, bytes: 0 };
}
