import { constants, lstatSync, readlinkSync, type Stats } from "node:fs";
import { mkdir, open, rename, rm } from "node:fs/promises";
import type { Socket } from "node:net";
import { dirname, isAbsolute, join } from "node:path";
import { pipeline } from "node:stream/promises";
import { BerthError } from "../../actors/error.ts";
import { encodeFrame, encodeMessage, type Frame } from "./wire.ts";

/** Linux gives up on a path after this many. */
const maxSymlinks = 40;

const chunkBytes = 256 * 1024;

interface FileRequest {
  path: string;
  root: string;
}

export async function readFile(request: FileRequest, host: Socket): Promise<void> {
  const { target, stats } = locate(request);
  if (!stats) throw notFound(request.path);
  // Should a FIFO take the file's place after the check, O_NONBLOCK keeps the open from hanging.
  const file = await open(target, constants.O_RDONLY | constants.O_NONBLOCK).catch(refuse(request));
  host.write(encodeMessage({ type: "accepted" }));
  await pipeline(
    file.createReadStream({ highWaterMark: chunkBytes }),
    async function* (chunks: AsyncIterable<Buffer>) {
      let count = 0;
      for await (const chunk of chunks) {
        count += chunk.length;
        yield encodeFrame("data", chunk);
      }
      yield encodeMessage({ type: "done", count });
    },
    host,
  );
}

/** Writes beside the file and renames, so that a write that fails leaves the old content. */
export async function writeFile(
  request: FileRequest,
  host: Socket,
  frames: AsyncIterator<Frame, void>,
): Promise<number> {
  const { target, stats } = locate(request);
  if (request.path.endsWith("/")) throw notAFile(request.path);
  if (stats && !(stats.mode & constants.S_IWUSR)) refuse(request)({ code: "EACCES" });
  const draft = join(dirname(target), `.berth-${Math.random().toString(36).slice(2)}`);
  try {
    await mkdir(dirname(target), { recursive: true });
    const file = await open(draft, "wx");
    let count = 0;
    try {
      host.write(encodeMessage({ type: "accepted" }));
      for (;;) {
        const { value: frame } = await frames.next();
        if (!frame) throw new Error("the content was cut off");
        if (frame.kind !== "data") break;
        await file.appendFile(frame.payload);
        count += frame.payload.length;
      }
      if (stats) await file.chmod(stats.mode);
      await file.datasync();
    } finally {
      await file.close();
    }
    await rename(draft, target);
    return count;
  } catch (error) {
    await rm(draft, { force: true }).catch(() => {});
    return refuse(request)(error);
  }
}

/** Resolves a path as the kernel would, though its end may not exist yet. */
function locate(request: FileRequest): { target: string; stats: Stats | undefined } {
  const { path, root } = request;
  const isInside = (place: string): boolean => `${place}/`.startsWith(join(root, "/"));
  const names = (isAbsolute(path) ? path : `${root}/${path}`).split("/").reverse();
  let target = "/";
  let stats: Stats | undefined;
  let symlinks = 0;
  try {
    for (let name = names.pop(); name !== undefined; name = names.pop()) {
      if (name === "") continue;
      target = join(target, name);
      stats = lstatSync(target, { throwIfNoEntry: false });
      if (!stats?.isSymbolicLink()) continue;
      if (++symlinks > maxSymlinks) throw Object.assign(new Error(), { code: "ELOOP" });
      const link = readlinkSync(target);
      names.push(...link.split("/").reverse());
      target = isAbsolute(link) ? "/" : dirname(target);
    }
  } catch (error) {
    if (isInside(join(target, names.reverse().join("/")))) refuse(request)(error);
    target = "/";
  }
  if (!isInside(target)) {
    throw new BerthError(
      "path-escape",
      `${show(path)} leads out of ${root}. Name a file inside it.`,
    );
  }
  if (stats && !stats.isFile()) throw notAFile(path);
  return { target, stats };
}

const reasons: Record<string, string> = {
  EACCES: "its permissions, or its folder's, forbid it",
  EEXIST: "one of its parents is a file",
  ELOOP: "its symlinks form a loop",
  ENAMETOOLONG: "its name is too long",
  ENOSPC: "the disk is full",
  ENOTDIR: "one of its parents is a file",
};

function refuse({ path }: FileRequest): (error: unknown) => never {
  return (error) => {
    const { code = "", message } = error as NodeJS.ErrnoException;
    throw new BerthError("file-refused", `Cannot use ${show(path)}: ${reasons[code] ?? message}.`);
  };
}

const show = (path: string): string => JSON.stringify(path.slice(0, 300));

const notFound = (path: string): BerthError =>
  new BerthError("file-not-found", `There is no file ${show(path)}. Check the path.`);

const notAFile = (path: string): BerthError =>
  new BerthError("not-a-file", `${show(path)} is a folder or a special file. Name a regular file.`);
