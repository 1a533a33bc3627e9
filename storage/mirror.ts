import { hash, randomUUID } from "node:crypto";
import { existsSync } from "node:fs";
import { readdir, readFile, rm } from "node:fs/promises";
import { join } from "node:path";
import { BerthError } from "../actors/error.ts";
import { type GitOptions, git, inScratch, lines } from "./git.ts";
import { anonymousAccess } from "./sources/anonymous.ts";
import { sideFolders, unreachable } from "./sources/bare-clone.ts";
import { Follower, type FollowerOptions, type Watch } from "./sources/follower.ts";
import { lookEveryMs, noteUse, removeUnused } from "./sources/unused.ts";

export interface TreeEntry {
  path: string;
  /** As git writes it: `160000` is a submodule, and its `object` a commit. */
  mode: string;
  object: string;
}

/** Far more than real projects have, and an end to submodules that include each other. */
export const maxSubmodules = 1000;

/** The host's bare clone of one repository. No sandbox sees it; commits leave it as packs. */
export class Mirror {
  readonly folder: string;
  readonly options: FollowerOptions;
  readonly #follower: Follower;
  readonly #isAnonymous: boolean;
  readonly #submodules = new Map<string, Mirror>();
  /** In memory, since starting git would take a quarter of an attach. */
  #branches: Promise<Map<string, string>> | undefined;
  /** A commit's recipe and its checkout both ask, one after the other. */
  #listed: { sha: string; files: WeakRef<readonly TreeEntry[]> } | undefined;
  #tidiedAt = 0;

  constructor(folder: string, options: FollowerOptions, isAnonymous = false) {
    this.#isAnonymous = isAnonymous;
    this.folder = folder;
    this.options = options;
    this.#follower = new Follower(folder, { ...options, access: this.access() }, () => {
      this.#branches = undefined;
    });
  }

  /** What lets git read a URL: by default, in the way that this mirror's origin is read. */
  access(isAnonymous = this.#isAnonymous): FollowerOptions["access"] {
    return isAnonymous ? anonymousAccess : this.options.access;
  }

  /** The mirror of a submodule. What credentials fetched never answers for what needs none. */
  submodule(url: string, isAnonymous: boolean): Mirror {
    const folder = this.#submoduleFolder(url, isAnonymous);
    const mirror = this.#submodules.get(folder) ?? new Mirror(folder, this.options, isAnonymous);
    this.#submodules.set(folder, mirror);
    return mirror.expect(url);
  }

  hasSubmodule(url: string, isAnonymous: boolean): boolean {
    return existsSync(this.#submoduleFolder(url, isAnonymous));
  }

  /** For a URL that a guest chose: nothing is kept for one that is no repository. */
  async existingSubmodule(url: string, isAnonymous: boolean, signal: AbortSignal): Promise<Mirror> {
    if (!this.hasSubmodule(url, isAnonymous)) {
      const kept = await readdir(join(this.folder, sideFolders.submodules)).catch(() => []);
      if (kept.length >= maxSubmodules) {
        const message = `Berth mirrors ${maxSubmodules} submodules of this repository, and no more.`;
        throw new BerthError("source-refused", message);
      }
      const { scratch, stallMs } = this.options;
      const options = { signal, stallMs, env: await this.access(isAnonymous)(url) };
      await git(scratch, ["ls-remote", "--", url, "HEAD"], options).catch((error) => {
        throw unreachable("fetch-failed", `fetch from ${url}`, error, options);
      });
    }
    const mirror = this.submodule(url, isAnonymous);
    await noteUse(mirror.folder);
    return mirror;
  }

  /** Names the origin without asking it anything, so that a mirror that is gone can be mended. */
  expect(url: string): this {
    this.#follower.url ??= url;
    return this;
  }

  /** Clones or fetches, whatever state the folder is in. */
  async sync(url: string, watch: Watch = {}): Promise<void> {
    await this.#follower.sync(url, watch);
    if (Date.now() - this.#tidiedAt < lookEveryMs) return;
    this.#tidiedAt = Date.now();
    await removeUnused(this.folder);
  }

  /** Resolves once a fetch that began after this call has ended. Callers who wait share one. */
  fetch(): Promise<void> {
    return this.#follower.fetch();
  }

  /** Fetches a commit if it is missing, even one that no branch holds. False if the origin lacks it. */
  async obtain(sha: string, watch: Watch): Promise<boolean> {
    const has = async (): Promise<boolean> => (await this.present([sha])).length > 0;
    await noteUse(this.folder);
    if (existsSync(this.folder) && (await has())) return true;
    await this.#follower.fetch();
    if (await has()) return true;
    await this.#follower.fetchCommit(sha, watch);
    return has();
  }

  /** Those of these commits that the mirror has. */
  async present(shas: string[]): Promise<string[]> {
    const input = shas.map((sha) => `${sha}\n`).join("");
    const rows = await this.read(["cat-file", "--batch-check=%(objectname) %(objecttype)"], {
      input,
    });
    return shas.filter((sha) => rows.includes(`${sha} commit\n`));
  }

  /** The commit of each branch. */
  branches(): Promise<ReadonlyMap<string, string>> {
    this.#branches ??= this.#refs("refs/heads").catch((error) => {
      this.#branches = undefined;
      throw error;
    });
    return this.#branches;
  }

  /** The tags in a commit's history. */
  tags(sha: string): Promise<ReadonlyMap<string, string>> {
    return this.#refs("refs/tags", `--merged=${sha}`);
  }

  /** The branch that the origin's HEAD last named; empty if it never named one. */
  async head(): Promise<string> {
    return (await this.read(["branch", "--show-current"])).trim();
  }

  /** The commits at which a shallow origin's history is cut off, as git writes them. */
  async shallow(): Promise<string | undefined> {
    const file = join(this.folder, "shallow");
    return existsSync(file) ? readFile(file, "utf8") : undefined;
  }

  async files(sha: string): Promise<readonly TreeEntry[]> {
    const known = this.#listed?.sha === sha && this.#listed.files.deref();
    if (known) return known;
    const rows = (await this.read(["ls-tree", "-r", "-z", sha])).split("\0").slice(0, -1);
    const files = rows.map((row) => {
      const tab = row.indexOf("\t");
      const object = row.slice(row.lastIndexOf(" ", tab) + 1, tab);
      return { path: row.slice(tab + 1), mode: row.slice(0, 6), object };
    });
    this.#listed = { sha, files: new WeakRef(files) };
    return files;
  }

  /** Blobs as text without byte order marks, with one git for them all. */
  async texts(objects: string[]): Promise<string[]> {
    if (objects.length === 0) return [];
    const divider = randomUUID();
    const input = objects.map((object) => `${object}\n`).join("");
    const output = await this.read(["cat-file", `--batch=${divider}`], { input });
    const texts = output.split(`${divider}\n`).slice(1);
    if (texts.length !== objects.length) throw new Error("The mirror lacks a file of this commit");
    return texts.map((text) => text.slice(0, -1).replace(/^\uFEFF/, ""));
  }

  /** Lends a pack and its index that take a clone from `have` to `want`. */
  async withPack(
    { want, have }: { want: string[]; have: string[] },
    use: (files: string[]) => Promise<void>,
    signal?: AbortSignal,
  ): Promise<void> {
    await inScratch(this.options.scratch, async (folder) => {
      const base = join(folder, "pack");
      const args = [
        "pack-objects",
        "--revs",
        "--quiet",
        "--non-empty",
        "--delta-base-offset",
        base,
      ];
      const over = (known: string[]): GitOptions => ({
        input: [...want, ...known.map((sha) => `^${sha}`), ""].join("\n"),
        signal,
      });
      // A mirror that was cloned anew may lack what the clone has.
      const names = await git(this.folder, args, over(have)).catch(async () =>
        this.read(args, over(await this.present(have))),
      );
      // Git finds a pack by its index, so the index comes second.
      await use(lines(names).flatMap((name) => [`${base}-${name}.pack`, `${base}-${name}.idx`]));
    });
  }

  /** Runs a git that changes nothing. If the mirror turns out to be broken, it is mended first. */
  async read(args: string[], options: GitOptions = {}): Promise<string> {
    try {
      return await git(this.folder, args, options);
    } catch {
      options.signal?.throwIfAborted();
      await this.mend();
      return git(this.folder, args, options);
    }
  }

  /** Clones anew if a check of every object finds the mirror damaged. */
  mend(): Promise<void> {
    return this.#follower.mend();
  }

  async remove(): Promise<void> {
    await Promise.all([...this.#submodules.values()].map((mirror) => mirror.remove()));
    await this.#follower.close();
    await rm(this.folder, { recursive: true, force: true, maxRetries: 3 });
  }

  #submoduleFolder(url: string, isAnonymous: boolean): string {
    const name = hash("sha256", `${isAnonymous} ${url}`).slice(0, 20);
    return join(this.folder, sideFolders.submodules, name);
  }

  async #refs(prefix: string, ...filters: string[]): Promise<Map<string, string>> {
    const format = "--format=%(refname:lstrip=2) %(objectname)";
    const rows = lines(await this.read(["for-each-ref", format, ...filters, prefix]));
    return new Map(rows.map((row) => row.split(" ") as [string, string]));
  }
}
