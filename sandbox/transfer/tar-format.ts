/*
 * Tar's headers. A library would not do: those for Node lose names that are not UTF-8, and take an
 * archive that is cut off between two entries for a whole one.
 */

import { bytes, type RawPath } from "./names.ts";
import { badArchive } from "./refusal.ts";

export const blockBytes = 512;

export const types = {
  file: "0",
  hardLink: "1",
  symlink: "2",
  folder: "5",
  longName: "L",
  longTarget: "K",
  pax: "x",
  globalPax: "g",
} as const;

export interface Header {
  type: string;
  name: RawPath;
  target: RawPath;
  mode: number;
  size: number;
}

/** Where each field starts and ends. */
const fields = {
  name: [0, 100],
  mode: [100, 108],
  uid: [108, 116],
  gid: [116, 124],
  size: [124, 136],
  time: [136, 148],
  checksum: [148, 156],
  type: [156, 157],
  target: [157, 257],
  magic: [257, 265],
  prefix: [345, 500],
} as const;

type Field = keyof typeof fields;

const zeros = Buffer.alloc(2 * blockBytes);

export const endOfArchive = zeros;

/** What fills the last block of that many bytes. */
export const padding = (size: number): Buffer =>
  zeros.subarray(0, (blockBytes - (size % blockBytes)) % blockBytes);

/** In GNU's format, where a long name is an entry of its own. */
export function encodeHeader(header: Header, timeMs: number): Buffer {
  const long = (type: string, text: RawPath): Buffer[] => {
    if (text.length <= fields.name[1]) return [];
    const size = text.length + 1;
    const block = encodeBlock({ type, name: "././@LongLink", target: "", mode: 0, size }, 0);
    return [block, bytes(`${text}\0`), padding(size)];
  };
  return Buffer.concat([
    ...long(types.longTarget, header.target),
    ...long(types.longName, header.name),
    encodeBlock(header, Math.max(0, Math.floor(timeMs / 1000))),
  ]);
}

function encodeBlock({ type, name, target, mode, size }: Header, time: number): Buffer {
  const block = Buffer.alloc(blockBytes);
  const putNumber = (field: Field, value: number): void => {
    const [start, end] = fields[field];
    const digits = value.toString(8).padStart(end - start - 1, "0");
    if (digits.length < end - start) block.write(digits, start, "latin1");
    else block.fill(0x80, start, start + 1).writeBigUInt64BE(BigInt(value), end - 8);
  };
  for (const [field, text] of Object.entries({ name, type, target, magic: "ustar  " })) {
    const [start, end] = fields[field as Field];
    block.write(text, start, end - start, "latin1");
  }
  for (const [field, value] of Object.entries({ mode, uid: 0, gid: 0, size, time })) {
    putNumber(field as Field, value);
  }
  putNumber("checksum", checksumOf(block));
  return block;
}

/** Undefined for the empty block that ends an archive. */
export function decodeHeader(block: Buffer): Header | undefined {
  if (block.equals(zeros.subarray(blockBytes))) return undefined;
  const text = (field: Field): RawPath => untilNul(block.toString("latin1", ...fields[field]));
  const number = (field: Field): number => {
    const [start, end] = fields[field];
    if (block[start] === 0x80) return Number(block.readBigUInt64BE(end - 8));
    return Number(`0o0${text(field).trim()}`);
  };
  const size = number("size");
  if (number("checksum") !== checksumOf(block) || !Number.isSafeInteger(size)) {
    throw badArchive("is damaged, compressed or no tar. Send a plain tar");
  }
  const prefix = text("magic") === "ustar" ? text("prefix") : "";
  const name = prefix ? `${prefix}/${text("name")}` : text("name");
  const type = text("type") || types.file;
  return { type, name, target: text("target"), mode: number("mode") & 0o777, size };
}

/** What an entry of pax records says about the next entry. */
export function decodePax(records: RawPath): Partial<Header> {
  const header: Partial<Header> = {};
  for (let start = 0; start < records.length; ) {
    const length = Number.parseInt(records.slice(start, start + 10), 10);
    const [, key, value = ""] =
      /^\d+ ([^=]+)=(.*)\n$/s.exec(records.slice(start, start + length)) ?? [];
    if (!key || (key === "size" && !/^\d{1,15}$/.test(value))) throw badArchive("is damaged");
    if (key.startsWith("GNU.sparse.")) throw badArchive("holds a sparse file. Pack it whole");
    if (key === "path") header.name = untilNul(value);
    if (key === "linkpath") header.target = untilNul(value);
    if (key === "size") header.size = Number(value);
    start += length;
  }
  return header;
}

export const untilNul = (text: RawPath): RawPath => text.split("\0", 1)[0] ?? "";

/** The checksum's own field counts as spaces. */
function checksumOf(block: Buffer): number {
  const [start, end] = fields.checksum;
  return block.reduce((sum, byte, index) => sum + (index >= start && index < end ? 0x20 : byte), 0);
}
