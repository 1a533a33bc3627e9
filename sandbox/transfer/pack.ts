import {
  closeSync,
  constants,
  fstatSync,
  openSync,
  readlinkSync,
  readSync,
  type Stats,
} from "node:fs";
import { draftPrefix, onDisk, type RawPath, toRaw } from "./names.ts";
import { refusal, refused } from "./refusal.ts";
import { encodeHeader, endOfArchive, padding, types } from "./tar-format.ts";
import { isGone, statsAt, walk } from "./walk.ts";

const chunkBytes = 256 * 1024;

export interface PackOptions {
  /** Names to leave out, at any depth. */
  exclude?: readonly string[];
  /** Hears of each socket, FIFO and device, which are left out. */
  onSkip?(path: RawPath): void;
}

/** The given names, and what another transfer has not finished. */
export function excluding(exclude: readonly string[] = []): (name: RawPath) => boolean {
  const names = new Set(exclude.map(toRaw));
  return (name) => names.has(name) || name.startsWith(draftPrefix);
}

/** A tar of what a folder holds. Symlinks stay symlinks, and hard links become copies. */
export async function* pack(
  folder: RawPath,
  options: PackOptions = {},
): AsyncGenerator<Buffer, void> {
  let pieces: Buffer[] = [];
  let heldBytes = 0;
  for await (const { path } of walk(folder, { isExcluded: excluding(options.exclude) })) {
    const name = path.slice(folder.length + 1);
    try {
      for (const piece of entryOf(path, name, options)) {
        pieces.push(piece);
        heldBytes += piece.length;
        if (heldBytes < chunkBytes) continue;
        yield pieces.length === 1 ? piece : Buffer.concat(pieces);
        [pieces, heldBytes] = [[], 0];
      }
    } catch (error) {
      if (!isGone(error)) throw refusal(path, error);
    }
  }
  yield Buffer.concat([...pieces, endOfArchive]);
}

function* entryOf(path: RawPath, name: RawPath, { onSkip }: PackOptions): Generator<Buffer, void> {
  const header = (type: string, { mode, mtimeMs }: Stats, rest: object): Buffer =>
    encodeHeader({ type, name, target: "", mode: mode & 0o777, size: 0, ...rest }, mtimeMs);
  const stats = statsAt(path);
  if (stats?.isDirectory()) yield header(types.folder, stats, { name: `${name}/` });
  else if (stats?.isSymbolicLink()) yield header(types.symlink, stats, { target: targetOf(path) });
  else if (stats?.isFile()) {
    const file = openToRead(path);
    try {
      // The name may be another file's by now.
      const { size } = fstatSync(file);
      yield header(types.file, stats, { size });
      yield* chunksOf(file, size, path);
      yield padding(size);
    } finally {
      closeSync(file);
    }
  } else if (stats) onSkip?.(name);
}

export const targetOf = (link: RawPath): RawPath =>
  Buffer.from(readlinkSync(onDisk(link), "buffer")).toString("latin1");

/** Should a FIFO or a symlink take the file's place, this neither hangs nor follows it. */
export const openToRead = (path: RawPath): number =>
  openSync(onDisk(path), constants.O_RDONLY | constants.O_NONBLOCK | constants.O_NOFOLLOW);

/** The first `size` bytes, so that a file that keeps growing has an end. */
export function* chunksOf(file: number, size: number, path: RawPath): Generator<Buffer, void> {
  for (let left = size; left > 0; ) {
    const chunk = Buffer.allocUnsafe(Math.min(left, chunkBytes));
    const count = readSync(file, chunk, 0, chunk.length, null);
    if (count === 0) throw refused(path, "it shrank while it was read. Try again");
    left -= count;
    yield chunk.subarray(0, count);
  }
}
