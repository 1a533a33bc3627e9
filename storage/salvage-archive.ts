import { createReadStream, createWriteStream, existsSync } from "node:fs";
import { mkdir, readdir, readFile, rename, rm, stat, utimes, writeFile } from "node:fs/promises";
import { dirname, join } from "node:path";
import type { Readable } from "node:stream";
import { pipeline } from "node:stream/promises";
import { BerthError } from "../actors/error.ts";
import { flush } from "./flush.ts";
import { git } from "./git.ts";
import { KeyedQueue } from "./keyed-queue.ts";
import type { Mirror } from "./mirror.ts";

export interface Archived {
  id: string;
  ref: string;
  sha: string;
  bases: string[];
}

/** The changes to each archive. An expiry must see no piece half-saved. */
const lines = new KeyedQueue();
/** Contents that are still arriving from a sandbox, outside the line. */
const arriving = new Set<string>();

/**
 * One repository's salvaged work. Each piece is `<id>.tar.gz`, which the host never unpacks, and
 * the record `<id>.json`. `history.git` keeps the commits that they build on, once for all of
 * them, so a piece needs neither its snapshot nor the mirror. A record's modification time is the
 * piece's last use, from which it ages.
 */
export class SalvageArchive<Entry extends Archived> {
  readonly history: string;
  readonly #folder: string;
  readonly #mirror: Mirror;

  constructor(folder: string, mirror: Mirror) {
    this.history = join(folder, "history.git");
    this.#folder = folder;
    this.#mirror = mirror;
  }

  /** Resolves once all of it is on disk. The record comes last, so a record means a whole piece. */
  async save(entry: Entry, content: Readable): Promise<void> {
    const [file, record] = [this.contentFile(entry.id), this.#recordFile(entry.id)];
    arriving.add(partialOf(file));
    try {
      await this.#inLine(() => mkdir(this.#folder, { recursive: true }));
      await pipeline(content, createWriteStream(partialOf(file)));
      await this.#inLine(async () => {
        await finish(file);
        if (!existsSync(join(this.history, "refs"))) {
          const format = `--object-format=${entry.bases[0]?.length === 64 ? "sha256" : "sha1"}`;
          const flags = ["--quiet", "--bare", "--template=", format];
          await git(this.#folder, ["init", ...flags, this.history]);
        }
        await copyCommits(entry.bases, this.#mirror.folder, this.history);
        await writeFile(partialOf(record), JSON.stringify(entry));
        await finish(record);
        await flush(dirname(this.#folder));
      });
    } finally {
      arriving.delete(partialOf(file));
      await rm(partialOf(file), { force: true }).catch(() => {});
    }
  }

  /** Finds a piece and starts its time again, so that it cannot expire under its reader. */
  use(id: string): Promise<Entry> {
    return this.#inLine(async () => {
      if (!existsSync(this.#recordFile(id))) throw unknownSalvage(id);
      const now = new Date();
      await utimes(this.#recordFile(id), now, now);
      return JSON.parse(await readFile(this.#recordFile(id), "utf8"));
    });
  }

  /** Uses a piece, and puts the commits that it builds on back in the mirror. */
  async recall(id: string): Promise<Entry> {
    const entry = await this.use(id);
    await this.#inLine(() => copyCommits(entry.bases, this.history, this.#mirror.folder));
    return entry;
  }

  /** `usedAt` is when a piece was last saved, restored or exported. */
  async list(): Promise<(Entry & { usedAt: number })[]> {
    const entries: (Entry & { usedAt: number })[] = [];
    for (const name of await this.#names()) {
      if (!name.endsWith(".json")) continue;
      const file = join(this.#folder, name);
      try {
        const [text, { mtimeMs }] = await Promise.all([readFile(file, "utf8"), stat(file)]);
        entries.push({ ...JSON.parse(text), usedAt: mtimeMs });
      } catch (error) {
        // It expired just now.
        if ((error as NodeJS.ErrnoException).code !== "ENOENT") throw error;
      }
    }
    return entries;
  }

  contentFile(id: string): string {
    return join(this.#folder, `${id}.tar.gz`);
  }

  content(id: string): Readable {
    return createReadStream(this.contentFile(id));
  }

  /**
   * Removes the pieces last used before that time, the history that only they needed, and what a
   * crash left half-saved or half-removed. Answers their ids.
   */
  expire(olderThan: number): Promise<string[]> {
    return this.#inLine(async () => {
      const entries = await this.list();
      const expired = entries.filter(({ usedAt }) => usedAt < olderThan).map(({ id }) => id);
      const kept = entries.filter(({ usedAt }) => usedAt >= olderThan);
      for (const id of expired) await rm(this.#recordFile(id));
      if (expired.length > 0) await flush(this.#folder);

      const keptIds = new Set(kept.map(({ id }) => id));
      for (const name of await this.#names()) {
        const [, id, partial] = /^(\w+)\.(?:tar\.gz|json)(\.partial)?$/.exec(name) ?? [];
        const file = join(this.#folder, name);
        const isStray = id !== undefined && (partial !== undefined || !keptIds.has(id));
        if (isStray && !arriving.has(file)) await rm(file, { force: true });
      }
      await this.#keepHistoryOf(kept.flatMap(({ bases }) => bases));
      const isInUse = [...arriving].some((file) => dirname(file) === this.#folder);
      if (!isInUse && (await this.#names()).length === 0)
        await rm(this.#folder, { recursive: true, force: true });
      return expired;
    });
  }

  async #keepHistoryOf(commits: string[]): Promise<void> {
    if (commits.length === 0) return rm(this.history, { recursive: true, force: true });
    const needed = new Set(commits.map(refOf));
    const refs = await git(this.history, ["for-each-ref", "--format=%(refname)"]);
    const unneeded = refs.split("\n").filter((ref) => ref !== "" && !needed.has(ref));
    if (unneeded.length === 0) return;
    const input = unneeded.map((ref) => `delete ${ref}\n`).join("");
    await git(this.history, ["update-ref", "--stdin"], { input });
    await git(this.history, ["gc", "--quiet", "--prune=now"]);
  }

  #recordFile(id: string): string {
    return join(this.#folder, `${id}.json`);
  }

  async #names(): Promise<string[]> {
    return readdir(this.#folder).catch((error: NodeJS.ErrnoException) => {
      if (error.code === "ENOENT") return [];
      throw error;
    });
  }

  #inLine<Result>(work: () => Promise<Result>): Promise<Result> {
    return lines.run(this.#folder, work);
  }
}

export function unknownSalvage(id: string): BerthError {
  const message = `There is no salvaged work "${id}" here, or it has expired. \`berth salvage list\` shows the ids.`;
  return new BerthError("unknown-salvage", message);
}

const partialOf = (file: string): string => `${file}.partial`;
const refOf = (sha: string): string => `refs/salvage/${sha}`;

async function finish(file: string): Promise<void> {
  await flush(partialOf(file));
  await rename(partialOf(file), file);
  await flush(dirname(file));
}

async function copyCommits(commits: string[], from: string, to: string): Promise<void> {
  const refspecs = commits.map((sha) => `${sha}:${refOf(sha)}`);
  const flags = ["--quiet", "--no-tags", "--update-shallow", "--no-write-fetch-head"];
  await git(to, ["-c", "protocol.version=2", "fetch", ...flags, from, ...refspecs]);
}
