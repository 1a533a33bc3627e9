import { createHash, type Hash, randomUUID } from "node:crypto";
import { createReadStream } from "node:fs";
import { type FileHandle, open, rename, rm, stat } from "node:fs/promises";
import { createRequire } from "node:module";
import { dirname, join } from "node:path";
import type { Readable } from "node:stream";
import { buffer } from "node:stream/consumers";
import { z } from "zod";
import { BerthError } from "../../actors/error.ts";
import { flush } from "../flush.ts";

/** A backup is one line, this and a `Header` as JSON; then its body; then the SHA-256 of both. */
const magic = "berth-backup ";
const digestBytes = 32;
const maxHeaderBytes = 4096;

const release: string = createRequire(import.meta.url)("../../../package.json").version;

const header = z.object({
  release: z.string(),
  createdAt: z.string(),
  /** How owners and overlay attributes are stored. Absent if the database is all there is. */
  mode: z.enum(["root", "rootless"]).optional(),
});
export type Header = z.infer<typeof header>;

/** A backup in the making, under a passing name. */
export class Draft {
  readonly #handle: FileHandle;
  #hash: Hash = createHash("sha256");
  #bytes = 0;

  private constructor(handle: FileHandle) {
    this.#handle = handle;
  }

  /** Makes `file` appear whole, or not at all. Returns its size. */
  static async write(
    file: string,
    facts: Omit<Header, "release">,
    fill: (draft: Draft) => Promise<void>,
  ): Promise<number> {
    const partial = join(dirname(file), `berth-${randomUUID()}.partial`);
    const handle = await open(partial, "ax", 0o600);
    try {
      const draft = new Draft(handle);
      await draft.append(Buffer.from(`${magic}${JSON.stringify({ release, ...facts })}\n`));
      await fill(draft);
      await handle.appendFile(draft.#hash.digest());
      await handle.sync();
      await rename(partial, file);
      await flush(dirname(file));
      return draft.#bytes + digestBytes;
    } finally {
      await handle.close();
      await rm(partial, { force: true });
    }
  }

  async append(chunk: Buffer): Promise<void> {
    this.#hash.update(chunk);
    this.#bytes += chunk.length;
    await this.#handle.appendFile(chunk);
  }

  /** Returns a function that takes back all that is appended from now on. */
  mark(): () => Promise<void> {
    const [hash, bytes] = [this.#hash.copy(), this.#bytes];
    return () => {
      [this.#hash, this.#bytes] = [hash, bytes];
      return this.#handle.truncate(bytes);
    };
  }
}

export async function isBackup(file: string): Promise<boolean> {
  if (!(await stat(file)).isFile()) return false;
  return String(await buffer(createReadStream(file, { end: magic.length - 1 }))) === magic;
}

export interface CheckedBackup extends Header {
  body(): Readable;
}

/** Reads the whole file, and refuses it unless this release can restore it. */
export async function checkBackup(file: string, signal?: AbortSignal): Promise<CheckedBackup> {
  const isOurs = await isBackup(file).catch((cause: NodeJS.ErrnoException) => {
    const message = `${file} cannot be read (${cause.code}). Check the path.`;
    throw new BerthError("not-a-backup", message, { cause });
  });
  if (!isOurs) {
    const message = `${file} is not a backup. Name a file that \`berth backup\` wrote.`;
    throw new BerthError("not-a-backup", message);
  }
  const end = Math.max(0, (await stat(file)).size - digestBytes - 1);
  const hash = createHash("sha256");
  for await (const chunk of createReadStream(file, { end, signal })) hash.update(chunk);
  if (!hash.digest().equals(await buffer(createReadStream(file, { start: end + 1 })))) {
    const message = `${file} is cut short or altered. Copy it again, or use another backup.`;
    throw new BerthError("damaged-backup", message);
  }

  const head = await buffer(createReadStream(file, { end: maxHeaderBytes }));
  const start = head.indexOf("\n") + 1;
  const facts = JSON.parse(head.toString("utf8", magic.length, start));
  if (String(facts.release).localeCompare(release, "en", { numeric: true }) > 0) {
    const message = `${file} is from Berth ${facts.release}, and this is ${release}. Restore it with that release or a later one.`;
    throw new BerthError("newer-data", message);
  }
  return { ...header.parse(facts), body: () => createReadStream(file, { start, end }) };
}
