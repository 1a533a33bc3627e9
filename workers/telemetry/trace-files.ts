import { mkdirSync, readFileSync } from "node:fs";
import { rename, rm, writeFile } from "node:fs/promises";
import { join } from "node:path";
import type { Logger } from "pino";
import { entryOf } from "../../storage/data-layout.ts";

/** A list for each repository, in memory and in a file. Nothing waits for a write or a flush. */
export class TraceFiles<Entry> {
  readonly #folder: string;
  readonly #log: Logger;
  readonly #revive: (entry: Entry) => Entry;
  readonly #lists = new Map<string, Entry[]>();
  readonly #unwritten = new Set<string>();
  #writing: Promise<void> | undefined;

  /** `revive` sees each entry that an earlier generation wrote. */
  constructor(data: string, log: Logger, revive: (entry: Entry) => Entry) {
    this.#folder = join(data, "traces");
    this.#log = log;
    this.#revive = revive;
  }

  get(resource: string): Entry[] {
    const list = this.#lists.get(resource) ?? this.#read(resource);
    if (list.length > 0) this.#lists.set(resource, list);
    return list;
  }

  set(resource: string, list: Entry[]): void {
    this.#lists.set(resource, list);
    this.#unwritten.add(resource);
    this.#writing ??= this.#write();
  }

  async written(): Promise<void> {
    await this.#writing;
  }

  #read(resource: string): Entry[] {
    try {
      return JSON.parse(readFileSync(this.#file(resource), "utf8")).map(this.#revive);
    } catch {
      // There is none yet, or a power cut tore it.
      return [];
    }
  }

  async #write(): Promise<void> {
    for (const resource of this.#unwritten) {
      this.#unwritten.delete(resource);
      await this.#put(resource).catch((err) =>
        this.#log.warn({ resource, err }, "Traces could not be written"),
      );
    }
    this.#writing = undefined;
  }

  async #put(resource: string): Promise<void> {
    const [list, file] = [this.get(resource), this.#file(resource)];
    if (list.length === 0) {
      await rm(file, { force: true });
      if (this.#lists.get(resource) === list) this.#lists.delete(resource);
      return;
    }
    const partial = join(this.#folder, "partial");
    mkdirSync(this.#folder, { recursive: true, mode: 0o700 });
    await writeFile(partial, JSON.stringify(list));
    await rename(partial, file);
  }

  #file(resource: string): string {
    return `${entryOf(this.#folder, resource)}.json`;
  }
}
