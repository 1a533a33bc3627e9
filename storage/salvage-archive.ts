import { createReadStream, createWriteStream, existsSync } from "node:fs";
import { mkdir, readdir, readFile, rename, rm, writeFile } from "node:fs/promises";
import { dirname, join } from "node:path";
import type { Readable } from "node:stream";
import { pipeline } from "node:stream/promises";
import { BerthError } from "../actors/error.ts";
import { flush } from "./flush.ts";
import { git } from "./git.ts";
import type { Mirror } from "./mirror.ts";

export interface Archived {
  id: string;
  bases: string[];
}

/**
 * One repository's salvaged work. Each piece is `<id>.tar.gz`, which the host never unpacks, and
 * the record `<id>.json`. `history.git` keeps the commits that they build on, once for all of
 * them, so a piece needs neither its snapshot nor the mirror.
 */
export class SalvageArchive<Entry extends Archived> {
  readonly #folder: string;
  readonly #history: string;
  readonly #mirror: Mirror;

  constructor(folder: string, mirror: Mirror) {
    this.#folder = folder;
    this.#history = join(folder, "history.git");
    this.#mirror = mirror;
  }

  /** Resolves once all of it is on disk. The record comes last, so a record means a whole piece. */
  async save(entry: Entry, content: Readable): Promise<void> {
    await mkdir(this.#folder, { recursive: true });
    await this.#put(`${entry.id}.tar.gz`, (path) => pipeline(content, createWriteStream(path)));
    if (!existsSync(join(this.#history, "refs"))) {
      const format = `--object-format=${entry.bases[0]?.length === 64 ? "sha256" : "sha1"}`;
      await git(this.#folder, ["init", "--quiet", "--bare", "--template=", format, this.#history]);
    }
    await copyBases(entry, this.#mirror.folder, this.#history);
    await this.#put(`${entry.id}.json`, (path) => writeFile(path, JSON.stringify(entry)));
    await flush(dirname(this.#folder));
  }

  /** Finds a piece, and puts the commits that it builds on back in the mirror. */
  async recall(id: string): Promise<Entry> {
    if (!existsSync(join(this.#folder, `${id}.json`))) {
      throw new BerthError(
        "unknown-salvage",
        `This repository has no salvaged work "${id}". \`berth salvage list\` shows the ids.`,
      );
    }
    const entry = await this.#read(`${id}.json`);
    await copyBases(entry, this.#history, this.#mirror.folder);
    return entry;
  }

  async list(): Promise<Entry[]> {
    const entries: Entry[] = [];
    for (const name of existsSync(this.#folder) ? await readdir(this.#folder) : []) {
      if (name.endsWith(".json")) entries.push(await this.#read(name));
    }
    return entries;
  }

  content(id: string): Readable {
    return createReadStream(join(this.#folder, `${id}.tar.gz`));
  }

  async #read(name: string): Promise<Entry> {
    return JSON.parse(await readFile(join(this.#folder, name), "utf8"));
  }

  async #put(name: string, write: (path: string) => Promise<void>): Promise<void> {
    const partial = join(this.#folder, `${name}.partial`);
    try {
      await write(partial);
      await flush(partial);
      await rename(partial, join(this.#folder, name));
      await flush(this.#folder);
    } finally {
      await rm(partial, { force: true });
    }
  }
}

async function copyBases({ id, bases }: Archived, from: string, to: string): Promise<void> {
  const refspecs = bases.map((sha) => `${sha}:refs/salvage/${id}/${sha}`);
  const flags = ["--quiet", "--no-tags", "--update-shallow", "--no-write-fetch-head"];
  await git(to, ["-c", "protocol.version=2", "fetch", ...flags, from, ...refspecs]);
}
