import { existsSync } from "node:fs";
import { mkdtemp, readFile, rename, rm } from "node:fs/promises";
import { join } from "node:path";
import { BerthError, toFailure } from "../actors/error.ts";
import { type GitOptions, git } from "./git.ts";

export interface TreeEntry {
  path: string;
  object: string;
}

/** A fetch holds up an attach, so it may not take as long as a first clone. */
const fetchTimeoutMs = 2 * 60_000;

/** The host's bare clone of one repository. No sandbox sees it; commits leave it as packs. */
export class Mirror {
  readonly folder: string;
  readonly #scratch: string;
  /** In memory, since starting git would take a quarter of an attach. */
  #branches: Promise<Map<string, string>> | undefined;
  #lastChange: Promise<unknown> = Promise.resolve();
  #nextFetch: Promise<void> | undefined;

  constructor(folder: string, scratch: string) {
    this.folder = folder;
    this.#scratch = scratch;
  }

  /** Replaces the mirror with a new clone. It appears whole or not at all. */
  async clone(url: string, options: GitOptions): Promise<void> {
    const cloned = this.#inScratch(async (folder) => {
      const flags = ["--bare", "--no-local", "--progress", "--origin=origin", "--template="];
      await git(folder, ["clone", ...flags, "--", url, "clone"], options).catch((error) => {
        throw unreachable("clone-failed", `clone ${url}`, error);
      });
      await rm(this.folder, { recursive: true, force: true });
      await rename(join(folder, "clone"), this.folder);
    });
    this.#lastChange = cloned.catch(() => {});
    await cloned;
    this.#branches = undefined;
  }

  /** Resolves once a fetch that began after this call has ended. Callers who wait share one. */
  fetch(): Promise<void> {
    this.#nextFetch ??= this.#lastChange.then(async () => {
      this.#nextFetch = undefined;
      const refspec = "+refs/heads/*:refs/heads/*";
      const args = ["fetch", "--quiet", "--prune", "--update-shallow", "origin", refspec];
      try {
        await git(this.folder, args, { signal: AbortSignal.timeout(fetchTimeoutMs) });
      } catch (error) {
        throw unreachable("fetch-failed", "fetch from the repository", error);
      } finally {
        this.#branches = undefined;
      }
    });
    this.#lastChange = this.#nextFetch.catch(() => {});
    return this.#nextFetch;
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

  /** The branch that the origin's HEAD named; empty if it was detached. */
  async head(): Promise<string> {
    return (await git(this.folder, ["branch", "--show-current"])).trim();
  }

  /** The commits at which a shallow origin's history is cut off, as git writes them. */
  async shallow(): Promise<string | undefined> {
    const file = join(this.folder, "shallow");
    return existsSync(file) ? readFile(file, "utf8") : undefined;
  }

  async files(sha: string): Promise<TreeEntry[]> {
    const rows = (await git(this.folder, ["ls-tree", "-r", "-z", sha])).split("\0").slice(0, -1);
    return rows.map((row) => {
      const tab = row.indexOf("\t");
      return { path: row.slice(tab + 1), object: row.slice(row.lastIndexOf(" ", tab) + 1, tab) };
    });
  }

  /** A blob as text, without a byte order mark. */
  async text(object: string): Promise<string> {
    return (await git(this.folder, ["cat-file", "blob", object])).replace(/^\uFEFF/, "");
  }

  /** Lends a pack and its index that take a clone from `have` to `want`. */
  async withPack(
    { want, have }: { want: string[]; have: string[] },
    use: (files: string[]) => Promise<void>,
    signal?: AbortSignal,
  ): Promise<void> {
    await this.#inScratch(async (folder) => {
      const input = [...want, ...have.map((sha) => `^${sha}`), ""].join("\n");
      const flags = ["--revs", "--quiet", "--non-empty", "--delta-base-offset"];
      const base = join(folder, "pack");
      const names = await git(this.folder, ["pack-objects", ...flags, base], { input, signal });
      // Git finds a pack by its index, so the index comes second.
      await use(lines(names).flatMap((name) => [`${base}-${name}.pack`, `${base}-${name}.idx`]));
    });
  }

  async remove(): Promise<void> {
    await this.#lastChange;
    await rm(this.folder, { recursive: true, force: true });
  }

  async #refs(prefix: string, ...filters: string[]): Promise<Map<string, string>> {
    const format = "--format=%(refname:lstrip=2) %(objectname)";
    const rows = lines(await git(this.folder, ["for-each-ref", format, ...filters, prefix]));
    return new Map(rows.map((row) => row.split(" ") as [string, string]));
  }

  async #inScratch(work: (folder: string) => Promise<void>): Promise<void> {
    const folder = await mkdtemp(join(this.#scratch, "git-"));
    try {
      await work(folder);
    } finally {
      await rm(folder, { recursive: true, force: true, maxRetries: 3 });
    }
  }
}

function lines(text: string): string[] {
  return text.split("\n").slice(0, -1);
}

function unreachable(code: string, action: string, error: unknown): BerthError {
  const advice = "Check that it exists, and that git on the server may read it.";
  return new BerthError(code, `Could not ${action}. ${advice}\n${toFailure(error).message}`);
}
