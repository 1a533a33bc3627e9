import {
  createReadStream,
  createWriteStream,
  existsSync,
  mkdirSync,
  openSync,
  readdirSync,
  rmdirSync,
} from "node:fs";
import { rename, rm, stat } from "node:fs/promises";
import { dirname, join } from "node:path";
import { pipeline } from "node:stream/promises";
import { flush } from "../flush.ts";

/** Where archives are kept: the calls that an object store such as S3 has. A key is `group/name`. */
export interface ArchiveStore {
  /** The object appears whole and durable, or not at all. */
  put(key: string, content: AsyncIterable<Buffer>): Promise<void>;
  /** Undefined if there is no such object. */
  get(key: string, signal: AbortSignal): Promise<AsyncIterable<Buffer> | undefined>;
  list(group: string): Promise<{ name: string; bytes: number }[]>;
  /** Does nothing if there is no such object. */
  remove(key: string): Promise<void>;
}

export class FolderStore implements ArchiveStore {
  readonly #folder: string;

  constructor(folder: string) {
    this.#folder = folder;
  }

  async put(key: string, content: AsyncIterable<Buffer>): Promise<void> {
    const file = join(this.#folder, key);
    const partial = `${file}.partial`;
    // With no wait between them, or `remove` could take the folder while it is empty.
    mkdirSync(dirname(file), { recursive: true, mode: 0o700 });
    const fd = openSync(partial, "w", 0o600);
    try {
      await pipeline(content, createWriteStream(partial, { fd }));
      await flush(partial);
      await rename(partial, file);
      await flush(dirname(file));
    } finally {
      await rm(partial, { force: true });
    }
  }

  async get(key: string, signal: AbortSignal): Promise<AsyncIterable<Buffer> | undefined> {
    const file = join(this.#folder, key);
    if (!existsSync(file)) return undefined;
    // A reader that has left hears of no error.
    return createReadStream(file, { signal }).on("error", () => {});
  }

  async list(group: string): Promise<{ name: string; bytes: number }[]> {
    const folder = join(this.#folder, group);
    const objects = [];
    for (const name of existsSync(folder) ? readdirSync(folder) : []) {
      const entry = await stat(join(folder, name)).catch(() => undefined);
      if (entry) objects.push({ name, bytes: entry.size });
    }
    return objects;
  }

  async remove(key: string): Promise<void> {
    const file = join(this.#folder, key);
    await Promise.all([file, `${file}.partial`].map((path) => rm(path, { force: true })));
    const folder = dirname(file);
    if (existsSync(folder) && readdirSync(folder).length === 0) rmdirSync(folder);
  }
}
