import { spawn } from "node:child_process";
import type { Hash } from "node:crypto";
import { closeSync, createReadStream, openSync, statfsSync, writeFileSync } from "node:fs";
import { buffer } from "node:stream/consumers";
import { pipeline } from "node:stream/promises";
import { createGunzip } from "node:zlib";
import { extract, type Header } from "tar-stream";
import { BerthError } from "../../../actors/error.ts";
import { findProgram } from "../../host-tools.ts";
import { badRoot } from "../confine.ts";

export type Content = AsyncIterable<Buffer>;

const blockBytes = 4096;

/** An image may take half of the free disk, however well it compresses. */
export class DiskAllowance {
  readonly #limitBytes: number;
  #spentBytes = 0;

  constructor(folder: string) {
    const { bavail, bsize } = statfsSync(folder);
    this.#limitBytes = (bavail * bsize) / 2;
  }

  spend({ size }: Header): void {
    this.#spentBytes += (size ?? 0) + blockBytes;
    if (this.#spentBytes <= this.#limitBytes) return;
    const limit = `${Math.round(this.#limitBytes / 2 ** 20)} MiB, which is half of the free disk`;
    throw badRoot(`unpacking it takes more than ${limit}. Free some, or use a smaller image`);
  }
}

/** Calls `use` for each entry of a plain, gzip or zstd tar. `hash` gets the plain bytes. */
export async function readTar(
  file: string,
  what: string,
  use: (header: Header, content: Content) => Promise<void>,
  hash?: Hash,
): Promise<void> {
  const entries = extract();
  async function* hashed(): Content {
    for await (const chunk of decompress(file)) {
      hash?.update(chunk);
      yield chunk;
    }
  }
  const feeding = pipeline(hashed, entries as unknown as NodeJS.WritableStream);
  feeding.catch(() => {});
  try {
    for await (const entry of entries) {
      await use(entry.header, entry as Content);
      entry.resume();
    }
    await feeding;
  } catch (error) {
    const { message, code } = error as NodeJS.ErrnoException;
    if (error instanceof BerthError || /^(ENOSPC|EDQUOT|EIO|EACCES)$/.test(String(code)))
      throw error;
    throw badRoot(`${what} is damaged, or is no tar (${message}). Save the image again`);
  }
}

export async function writeContent(path: string, content: Content, hash?: Hash): Promise<void> {
  const file = openSync(path, "wx", 0o600);
  try {
    for await (const chunk of content) {
      hash?.update(chunk);
      writeFileSync(file, chunk);
    }
  } finally {
    closeSync(file);
  }
}

/** Goes by the first bytes, since `docker save` names no media types. */
async function* decompress(file: string): Content {
  const magic = (await buffer(createReadStream(file, { end: 3 }))).toString("hex");
  if (magic.startsWith("1f8b")) {
    const plain = createGunzip();
    pipeline(createReadStream(file), plain).catch(() => {});
    yield* plain;
  } else if (/^(28b52ffd|5.2a4d18)$/.test(magic)) {
    yield* unzstd(file);
  } else {
    yield* createReadStream(file);
  }
}

async function* unzstd(file: string): Content {
  const zstd = findProgram("zstd");
  if (!zstd) throw badRoot("it is compressed with zstd, which the host lacks. Run `npm run setup`");
  const child = spawn(zstd, ["--decompress", "--stdout", "--force", "--", file], {
    stdio: ["ignore", "pipe", "ignore"],
  });
  const exitCode = new Promise((resolve) => child.once("error", resolve).once("close", resolve));
  try {
    yield* child.stdout;
    if ((await exitCode) !== 0) throw new Error("zstd cannot read it");
  } finally {
    child.kill();
  }
}
