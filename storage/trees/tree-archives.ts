import { createHash } from "node:crypto";
import { Readable } from "node:stream";
import { text } from "node:stream/consumers";
import { z } from "zod";
import { BerthError } from "../../actors/error.ts";
import { pack, unpack } from "../backup/tar.ts";
import { ownMode } from "../backup/tools.ts";
import type { ArchiveStore } from "./archive-store.ts";

/** Says which tree an archive holds. It is stored last, so an archive that has one is whole. */
const stamp = z.object({
  key: z.string(),
  mode: z.enum(["root", "rootless"]),
  sha256: z.string(),
  facts: z.unknown(),
});
export type Stamp = z.infer<typeof stamp>;

/** One gzipped tar and one stamp for each sealed tree. */
export class TreeArchives {
  readonly #store: ArchiveStore;
  readonly #stallMs: number;

  constructor(store: ArchiveStore, stallMs: number) {
    this.#store = store;
    this.#stallMs = stallMs;
  }

  /** The size of each archive in a group, by its tree's name. `isWhole` is false for a remnant. */
  async list(group: string): Promise<Map<string, { bytes: number; isWhole: boolean }>> {
    const objects = await this.#store.list(group);
    const names = new Set(objects.map(({ name }) => name));
    const archives = new Map<string, { bytes: number; isWhole: boolean }>();
    for (const { name, bytes } of objects) {
      const tree = name.replace(/\..*/, "");
      const isWhole = names.has(`${tree}.json`) && names.has(`${tree}.tar.gz`);
      archives.set(tree, { bytes: bytes + (archives.get(tree)?.bytes ?? 0), isWhole });
    }
    return archives;
  }

  async save(key: string, folder: string, facts: unknown, signal: AbortSignal): Promise<void> {
    const hash = createHash("sha256");
    async function* hashed(chunks: AsyncIterable<Buffer>): AsyncIterable<Buffer> {
      for await (const chunk of chunks) {
        hash.update(chunk);
        yield chunk;
      }
    }
    await this.remove(key);
    const options = { cwd: folder, mode: ownMode, signal };
    await pack(".", [], options, (chunks) => this.#store.put(`${key}.tar.gz`, hashed(chunks)));
    const written: Stamp = { key, mode: ownMode, sha256: hash.digest("hex"), facts };
    await this.#store.put(`${key}.json`, Readable.from([Buffer.from(JSON.stringify(written))]));
  }

  /** Throws `no-archive`, `stamp-mismatch` or `restore-stalled`. */
  async readStamp(key: string, signal: AbortSignal): Promise<Stamp> {
    const content = await text(this.#read(`${key}.json`, signal));
    let found: Stamp;
    try {
      found = stamp.parse(JSON.parse(content));
    } catch {
      throw mismatch(key, "has a stamp that cannot be read");
    }
    if (found.key !== key) throw mismatch(key, `is stamped ${found.key}`);
    if (found.mode !== ownMode) throw mismatch(key, `is from a ${found.mode} server`);
    return found;
  }

  /** The checksum comes first, so that tar is given nothing but what tar wrote. */
  async unpack({ key, sha256 }: Stamp, folder: string, signal: AbortSignal): Promise<void> {
    const hash = createHash("sha256");
    for await (const chunk of this.#read(`${key}.tar.gz`, signal)) hash.update(chunk);
    if (hash.digest("hex") !== sha256) throw mismatch(key, "is cut short or altered");
    await unpack(this.#read(`${key}.tar.gz`, signal), { cwd: folder, mode: ownMode, signal });
  }

  async remove(key: string): Promise<void> {
    await this.#store.remove(`${key}.json`);
    await this.#store.remove(`${key}.tar.gz`);
  }

  /** However long it takes in all, it fails only when the store has been silent for too long. */
  async *#read(key: string, signal: AbortSignal): AsyncIterable<Buffer> {
    const ended = new AbortController();
    let bytes = 0;
    const unlessStalled = <Value>(next: Promise<Value>): Promise<Value> =>
      within(next, this.#stallMs, signal, () => {
        const message = `Restoring ${key} made no progress for ${this.#stallMs} ms, after ${bytes} bytes.`;
        return new BerthError("restore-stalled", message, { details: { bytes } });
      });
    try {
      const content = await unlessStalled(this.#store.get(key, ended.signal));
      if (!content) throw new BerthError("no-archive", `The archive ${key} is missing.`);
      const chunks = content[Symbol.asyncIterator]();
      for (;;) {
        const next = await unlessStalled(chunks.next());
        if (next.done) return;
        bytes += next.value.length;
        yield next.value;
      }
    } finally {
      ended.abort();
    }
  }
}

/** Gives up on a promise after a time, or as soon as the signal is aborted. */
function within<Value>(
  promise: Promise<Value>,
  ms: number,
  signal: AbortSignal,
  failure: () => Error,
): Promise<Value> {
  return new Promise((resolve, reject) => {
    const stop = (): void => {
      clearTimeout(timer);
      signal.removeEventListener("abort", giveUp);
    };
    const giveUp = (): void => {
      stop();
      reject(signal.aborted ? signal.reason : failure());
    };
    const timer = setTimeout(giveUp, signal.aborted ? 0 : ms);
    signal.addEventListener("abort", giveUp);
    promise.then(resolve, reject).finally(stop);
  });
}

export function mismatch(key: string, problem: string): BerthError {
  return new BerthError("stamp-mismatch", `The archive ${key} ${problem}, so it was not restored.`);
}
