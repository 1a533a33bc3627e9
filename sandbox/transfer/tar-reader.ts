import { badArchive } from "./refusal.ts";
import {
  blockBytes,
  decodeHeader,
  decodePax,
  type Header,
  padding,
  types,
  untilNul,
} from "./tar-format.ts";

/** Room for two long paths, and for the attributes that macOS adds. */
const maxExtensionBytes = 1024 * 1024;

/** Tar fills its last record with zeros. */
const maxTrailingBytes = 16 * 1024 * 1024;

const extensions: Record<string, (text: string) => Partial<Header>> = {
  [types.longName]: (text) => ({ name: untilNul(text) }),
  [types.longTarget]: (text) => ({ target: untilNul(text) }),
  [types.pax]: decodePax,
  [types.globalPax]: () => ({}),
};

export interface Entry extends Header {
  /** Must be read to its end before the next entry is asked for. */
  content: AsyncIterable<Uint8Array>;
}

/** The entries of a GNU, pax or ustar archive. Throws unless the archive and its source end well. */
export async function* readTar(source: AsyncIterable<Uint8Array>): AsyncGenerator<Entry, void> {
  const chunks = source[Symbol.asyncIterator]();
  let held: Uint8Array = new Uint8Array();

  async function* take(count: number): AsyncGenerator<Uint8Array, void> {
    for (let left = count; left > 0; ) {
      if (held.length === 0) {
        const next = await chunks.next();
        if (next.done) throw badArchive("is cut off, or is no tar");
        held = next.value;
      }
      const piece = held.subarray(0, left);
      held = held.subarray(piece.length);
      left -= piece.length;
      yield piece;
    }
  }

  async function read(count: number): Promise<Buffer> {
    const pieces: Uint8Array[] = [];
    for await (const piece of take(count)) pieces.push(piece);
    return Buffer.concat(pieces);
  }

  try {
    for (let extended: Partial<Header> = {}; ; ) {
      let header = decodeHeader(await read(blockBytes));
      if (!header) break;
      const extension = extensions[header.type];
      if (extension) {
        if (header.size > maxExtensionBytes) throw badArchive("has a header of over 1 MiB");
        Object.assign(extended, extension((await read(header.size)).toString("latin1")));
      } else {
        header = { ...header, ...extended };
        if (header.type !== types.file) header.size = 0;
        extended = {};
        yield { ...header, content: take(header.size) };
      }
      await read(padding(header.size).length);
    }
    for (
      let count = 0, rest: Uint8Array | undefined = held;
      rest;
      rest = (await chunks.next()).value
    ) {
      count += rest.length;
      if (count > maxTrailingBytes || rest.some(Boolean)) throw badArchive("goes on after its end");
    }
  } finally {
    await chunks.return?.();
  }
}
