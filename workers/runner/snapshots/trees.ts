import { existsSync, readdirSync, readFileSync, rmSync } from "node:fs";
import { mkdir, rename, writeFile } from "node:fs/promises";
import { basename, dirname, join } from "node:path";
import { z } from "zod";
import type { Repository } from "../../../machines/repository.ts";
import { entryOf } from "../../../storage/data-layout.ts";
import { flush } from "../../../storage/flush.ts";
import { flushTree } from "../../../storage/trees/guest-tree.ts";
import { mismatch, type TreeArchives } from "../../../storage/trees/tree-archives.ts";
import type { Host } from "../host.ts";

/** A checkout holds the history, and the files at about twice its packed size. */
export const checkoutBytesPerMirrorByte = 3;

/** A tree's name starts with its kind. */
export type Kind = "build" | "dependencies" | "base" | "mask";

export const ofKind = (kind: Kind, names: readonly string[]): string | undefined =>
  names.find((name) => name.startsWith(`${kind}-`));

/** Those of a set's paths at which a commit could have files too. */
export const amongSources = (roots: string[] = []): string[] =>
  roots.filter((root) => !/^\.git\/|(^|\/)node_modules$/.test(root));

const treeFacts = z.object({
  /** The commit that it was made at. */
  sha: z.string(),
  /** Equal for two trees only if one may stand in for, or seed, the other. */
  lineage: z.string(),
  /** Of a base: its branch, and how many files it tracks. */
  ref: z.string().optional(),
  files: z.number().optional(),
  /** Of a set: the paths that it provides, and how many sets have seeded it, one after another. */
  roots: z.array(z.string()).optional(),
  generation: z.number().optional(),
  isForThread: z.boolean().optional(),
  bytes: z.number(),
  entries: z.number(),
  createdAt: z.number(),
});
export type Facts = z.infer<typeof treeFacts>;
export type NewFacts = Omit<Facts, "bytes" | "entries" | "createdAt">;

type Parts = Pick<Host, "layout" | "sandboxes" | "capacity">;

/** The sealed trees of every repository, on disk and archived. Calls on one tree take turns. */
export class Trees {
  readonly archives: TreeArchives;
  readonly #host: Parts;
  readonly #turns = new Map<string, Promise<unknown>>();

  constructor(host: Parts, archives: TreeArchives) {
    this.#host = host;
    this.archives = archives;
  }

  path(resource: string, name: string): string {
    return join(entryOf(this.#host.layout.snapshots, resource), name);
  }

  /** A folder for work towards a tree. */
  workshop(resource: string, name: string): string {
    return join(entryOf(this.#host.layout.builds, resource), name);
  }

  /** Undefined unless the tree is on disk. */
  facts(resource: string, name: string | undefined): Facts | undefined {
    if (name === undefined) return undefined;
    const path = this.path(resource, name);
    try {
      const facts = treeFacts.parse(JSON.parse(readFileSync(`${path}.json`, "utf8")));
      return readdirSync(path).length === facts.entries ? facts : undefined;
    } catch {
      return undefined;
    }
  }

  /** The trees of which anything is on disk. */
  names(resource: string): string[] {
    const folder = this.path(resource, "");
    const entries = existsSync(folder) ? readdirSync(folder) : [];
    return [...new Set(entries.map((name) => name.replace(/\..*/, "")))];
  }

  isBusy(resource: string, name: string): boolean {
    return this.#turns.has(keyOf(resource, name));
  }

  /** Makes a tree of the folder that `make` answers, unless the tree exists. */
  add(resource: string, name: string, facts: NewFacts, make: () => Promise<string>): Promise<void> {
    return this.#inTurn(resource, name, async (key) => {
      if (this.facts(resource, name)) return;
      await this.archives.remove(key);
      if (existsSync(this.path(resource, name))) await this.#clear(resource, name);
      await this.#seal(resource, name, await make(), { ...facts, createdAt: Date.now() });
    });
  }

  archive(repository: Repository, name: string, signal: AbortSignal): Promise<void> {
    const { resource } = repository;
    return this.#inTurn(resource, name, async (key) => {
      const facts = this.facts(resource, name);
      if (!facts || (await this.archives.list(groupOf(resource))).get(name)?.isWhole) return;
      await this.#host.capacity.spend(repository, facts.bytes / 2, () =>
        this.archives.save(key, this.path(resource, name), facts, signal),
      );
    });
  }

  /** Brings a tree back if it is gone. `sha` is the commit that its archive must be stamped with. */
  async restore(
    repository: Repository,
    name: string,
    signal: AbortSignal,
    sha?: string,
  ): Promise<void> {
    const { resource } = repository;
    const { sandboxes, capacity } = this.#host;
    if (this.facts(resource, name)) return;
    await this.#inTurn(resource, name, async (key) => {
      if (this.facts(resource, name)) return;
      const stamp = await this.archives.readStamp(key, signal);
      const facts = treeFacts.safeParse(stamp.facts).data;
      if (!facts) throw mismatch(key, "has a stamp that cannot be read");
      if (sha && facts.sha !== sha) throw mismatch(key, `is of ${facts.sha}, not ${sha}`);
      const draft = this.workshop(resource, `${name}.restored`);
      await capacity.spend(repository, facts.bytes, async () => {
        try {
          await sandboxes.remove(draft);
          await mkdir(draft, { recursive: true, mode: 0o700 });
          await this.archives.unpack(stamp, draft, signal);
          await this.#clear(resource, name);
          await this.#seal(resource, name, draft, facts);
        } finally {
          await sandboxes.remove(draft);
        }
      });
    });
  }

  /** For a workspace's every call, so it asks no more than whether each folder is there. */
  async restoreMissing(repository: Repository, names: string[]): Promise<void> {
    for (const name of names) {
      if (existsSync(this.path(repository.resource, name))) continue;
      await this.restore(repository, name, new AbortController().signal);
    }
  }

  /** Removes a tree and its archive, unless it is needed by the time its turn comes. */
  remove(resource: string, name: string, isNeeded: () => boolean): Promise<void> {
    return this.#inTurn(resource, name, async (key) => {
      if (isNeeded()) return;
      await Promise.all([this.#clear(resource, name), this.archives.remove(key)]);
    });
  }

  /** From the call on, nobody takes the tree for whole. The sandboxes that are mounted on it end. */
  #clear(resource: string, name: string): Promise<void> {
    const path = this.path(resource, name);
    rmSync(`${path}.json`, { force: true });
    return this.#host.sandboxes.remove(path);
  }

  /** The content and the facts reach the disk before the name, so a tree that exists is whole. */
  async #seal(
    resource: string,
    name: string,
    folder: string,
    facts: Omit<Facts, "bytes" | "entries">,
  ): Promise<void> {
    const path = this.path(resource, name);
    const bytes = await flushTree(folder);
    const entries = readdirSync(folder).length;
    await mkdir(dirname(path), { recursive: true, mode: 0o700 });
    await writeFile(`${path}.json`, JSON.stringify({ ...facts, bytes, entries }), { flush: true });
    await rename(folder, path);
    await flush(dirname(path));
  }

  #inTurn(resource: string, name: string, work: (key: string) => Promise<void>): Promise<void> {
    const key = keyOf(resource, name);
    const result = (this.#turns.get(key) ?? Promise.resolve()).then(() => work(key));
    const settled = Promise.allSettled([result]).then(() => {
      if (this.#turns.get(key) === settled) this.#turns.delete(key);
    });
    this.#turns.set(key, settled);
    return result;
  }
}

export const groupOf = (resource: string): string => basename(entryOf("", resource));

const keyOf = (resource: string, name: string): string => `${groupOf(resource)}/${name}`;
