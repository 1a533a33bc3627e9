import { closeSync, constants, fstatSync } from "node:fs";
import type { Socket } from "node:net";
import { toRaw } from "../transfer/names.ts";
import { chunksOf, excluding, openToRead, pack } from "../transfer/pack.ts";
import { refusal, refused } from "../transfer/refusal.ts";
import { replaceFile } from "../transfer/replace-file.ts";
import { unpack } from "../transfer/unpack.ts";
import { breathe, statsAt, walk } from "../transfer/walk.ts";
import type { FileQuery, FileWrite, Query } from "./files/calls.ts";
import { list, stat } from "./files/entries.ts";
import { existing, expectFile, expectFolder, locate } from "./files/locate.ts";
import { makeFolder, move, remove } from "./files/rearrange.ts";
import { watch } from "./files/watch.ts";
import { encodeFrame, encodeMessage, type Frame } from "./wire.ts";

type Frames = AsyncIterator<Frame, void>;

/** Sends an answer as fast as the host reads it. What fails before its first byte is a refusal. */
export async function answerQuery(query: FileQuery, host: Socket, frames: Frames): Promise<number> {
  let hasLeft = false;
  let wake: () => void = () => {};
  // The host sends nothing more, so this ends when it hangs up.
  const leave = (): void => {
    hasLeft = true;
    wake();
  };
  const left = frames.next().then(leave, leave);
  host.on("drain", () => wake());
  let count = 0;
  const accept = (): void => void (count === 0 && host.write(encodeMessage({ type: "accepted" })));
  try {
    for await (const chunk of answerTo(query, left)) {
      // Small pieces share one write, since each costs a system call.
      if (!host.writableCorked) {
        host.cork();
        setImmediate(() => host.uncork());
      }
      accept();
      count += chunk.length;
      const hasRoom = host.write(encodeFrame("data", chunk));
      if (!hasRoom && !hasLeft) await new Promise<void>((resolve) => (wake = resolve));
      if (hasLeft) break;
    }
  } catch (error) {
    throw refusal(toRaw(query.path), error);
  }
  accept();
  return count;
}

async function* answerTo(query: FileQuery, left: Promise<void>): AsyncGenerator<Buffer, void> {
  const line = (document: object): Buffer => Buffer.from(`${JSON.stringify(document)}\n`);
  switch (query.ask) {
    case "read":
      return yield* read(query);
    case "pack":
      return yield* packFolder(query);
    case "stat":
      return yield line(stat(query));
    case "make-folder":
      return yield line(makeFolder(query));
    case "move":
      return yield line(await move(query));
    case "remove":
      return yield line(await remove(query));
    case "list":
      for await (const entry of list(query)) yield line(entry);
      return;
    case "watch":
      for await (const event of watch(query, left)) yield line(event);
  }
}

function* read(query: Query<"read">): Generator<Buffer, void> {
  const place = locate(query);
  existing(place);
  expectFile(place);
  const file = openToRead(place.target);
  try {
    yield* chunksOf(file, fstatSync(file).size, place.given);
  } finally {
    closeSync(file);
  }
}

async function* packFolder(query: Query<"pack">): AsyncGenerator<Buffer, void> {
  const place = locate(query);
  existing(place);
  expectFolder(place);
  // Once bytes have gone out, a caller can no longer be told which file is in the way.
  for await (const { path } of walk(place.target, { isExcluded: excluding(query.exclude) })) {
    const stats = statsAt(path);
    if (stats?.isFile() && !(stats.mode & constants.S_IRUSR)) throw refused(path, "EACCES");
  }
  yield* pack(place.target, query);
}

export async function writeFile(write: FileWrite, host: Socket, frames: Frames): Promise<number> {
  async function* content(): AsyncGenerator<Buffer, void> {
    host.write(encodeMessage({ type: "accepted" }));
    for (;;) {
      const { value: frame } = await frames.next();
      if (!frame) throw new Error("The content was cut off.");
      if (frame.kind !== "data") return;
      yield frame.payload;
      await breathe();
    }
  }
  const place = locate(write);
  const { given, target, stats } = place;
  if (write.isArchive) {
    expectFolder(place);
    return unpack(content(), target);
  }
  expectFile(given.endsWith("/") ? { ...place, stats: undefined } : place);
  if (stats && !(stats.mode & constants.S_IWUSR)) throw refused(given, "EACCES");
  return replaceFile(target, content(), write.mode ?? stats?.mode).catch((error) =>
    Promise.reject(refusal(given, error)),
  );
}
