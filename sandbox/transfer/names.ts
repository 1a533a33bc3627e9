/*
 * This folder packs and unpacks folders, for the agent in a sandbox and for the client alike. So it
 * needs nothing but Node.
 */

import { isUtf8 } from "node:buffer";

/** A path with one character for each of its bytes, since a name on Linux need not be UTF-8. */
export type RawPath = string;

export const bytes = (path: RawPath): Buffer => Buffer.from(path, "latin1");

/** For `node:fs`. Text wherever that is exact, since some of Deno's calls take nothing else. */
export function onDisk(path: RawPath): string | Buffer {
  const encoded = bytes(path);
  return isUtf8(encoded) ? encoded.toString() : encoded;
}

/** As in Python, a lone surrogate stands for a byte that is not UTF-8. */
const escapeBase = 0xdc00;

export function toRaw(text: string): RawPath {
  return text.replace(/([\udc80-\udcff])|[^\0-\x7f]/gu, (character, escaped) =>
    escaped
      ? String.fromCharCode(character.charCodeAt(0) - escapeBase)
      : Buffer.from(character).toString("latin1"),
  );
}

export function toText(path: RawPath): string {
  const sequences =
    /[\xc2-\xdf][\x80-\xbf]|[\xe0-\xef][\x80-\xbf]{2}|[\xf0-\xf4][\x80-\xbf]{3}|[\x80-\xff]/g;
  return path.replace(sequences, (sequence) => {
    const encoded = bytes(sequence);
    if (isUtf8(encoded)) return encoded.toString();
    return String.fromCharCode(...Array.from(encoded, (byte) => escapeBase + byte));
  });
}

/** For a message. */
export const show = (path: RawPath): string => JSON.stringify(toText(path).slice(0, 300));

export const draftPrefix = ".berth-draft-";

/** Names a file or folder that is not yet whole. */
export const draftName = (): string => draftPrefix + Math.random().toString(36).slice(2);
