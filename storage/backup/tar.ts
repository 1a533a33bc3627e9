import { pipeline } from "node:stream/promises";
import { createGunzip, createGzip } from "node:zlib";
import { BerthError } from "../../actors/error.ts";
import { startTool, type ToolOptions } from "./tools.ts";

/** For packing and unpacking alike. A layer's deleted and renamed folders are extended attributes. */
const tar = [
  "tar",
  "--file=-",
  "--numeric-owner",
  "--xattrs",
  "--xattrs-include=user.*",
  "--xattrs-include=trusted.overlay.*",
  // This one names an inode of the snapshot, and the restored snapshot has other inodes.
  "--xattrs-exclude=*.overlay.origin",
];

/** Tar would pack a path that is longer than PATH_MAX, and then fail to unpack it. */
export const tooDeep = `${"?".repeat(4000)}*`;

const chunkSize = 256 * 1024;

/** Gives `write` a gzipped tar of a path, without what the patterns below that path match. */
export async function pack(
  path: string,
  without: string[],
  options: ToolOptions,
  write: (chunks: AsyncIterable<Buffer>) => Promise<void>,
): Promise<void> {
  const excluded = [tooDeep, ...without.map((pattern) => `${path}/${pattern}`)];
  const flags = ["--create", "--format=posix", "--sparse", "--blocking-factor=128", "--anchored"];
  const command = [...tar, ...flags, ...excluded.map((pattern) => `--exclude=${pattern}`), path];
  const { child, ended } = startTool(command, options);
  const gzip = createGzip({ level: 1, chunkSize });
  const written = write(gzip).finally(() => gzip.destroy());
  // All must end before anything is taken back. A failed write fails the others, so it comes first.
  for (const outcome of await Promise.allSettled([written, ended, pipeline(child.stdout, gzip)])) {
    if (outcome.status === "rejected") throw outcome.reason;
  }
}

/** Unpacks one or more of those. Tar makes links last, so that nothing is written through one. */
export async function unpack(content: AsyncIterable<Buffer>, options: ToolOptions): Promise<void> {
  const flags = ["--extract", "--ignore-zeros", "--same-permissions", "--warning=no-timestamp"];
  const owners = options.mode === "root" ? "--same-owner" : "--no-same-owner";
  const { child, ended } = startTool([...tar, ...flags, owners], options);
  child.stdout.resume();
  const fed = pipeline(content, createGunzip({ chunkSize }), child.stdin);
  const [feeding] = await Promise.allSettled([fed, ended]);
  if (feeding.status === "rejected" && feeding.reason instanceof BerthError) throw feeding.reason;
  // Tar's own complaint says more than the broken pipe that follows from it.
  await ended;
  await fed;
}
