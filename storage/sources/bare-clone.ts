import { createReadStream, existsSync } from "node:fs";
import { mkdir, readdir, rename, rm } from "node:fs/promises";
import { basename, dirname, join } from "node:path";
import { BerthError, toFailure } from "../../actors/error.ts";
import { type GitOptions, git, inScratch, lines } from "../git.ts";

/** Each fetch adds a pack, and each pack slows every lookup. */
const maxPacks = 16;

/** Each ref that a fetch moves becomes a file, until they are packed. */
const maxLooseRefs = 200;

/** What a mirror keeps in its folder beside git's own files. */
export const sideFolders = { submodules: "modules", lfs: "lfs" };

const branchesAndTags = ["+refs/heads/*:refs/heads/*", "+refs/tags/*:refs/tags/*"];

/**
 * Every change to a mirror's folder. They must be made one at a time. None drops an object that it
 * can read, since a workspace may stand on a commit that no branch holds any more.
 */
export class BareClone {
  readonly #folder: string;
  readonly #scratch: string;

  constructor(folder: string, scratch: string) {
    this.#folder = folder;
    this.#scratch = scratch;
  }

  /** Undefined if there is no clone that git can open. */
  url(): Promise<string | undefined> {
    return git(this.#folder, ["config", "--local", "--null", "remote.origin.url"]).then(
      (value) => value.slice(0, -1),
      () => undefined,
    );
  }

  /** Clones anew, and rescues what the old folder held. */
  async replace(url: string, options: GitOptions): Promise<void> {
    const cloneInto = async (folder: string): Promise<void> => {
      const flags = ["--bare", "--no-local", "--progress", "--origin=origin", "--template="];
      await git(folder, ["clone", ...flags, "--", url, "new"], options).catch((error) => {
        throw unreachable("clone-failed", `clone ${url}`, error, options);
      });
      const clone = join(folder, "new");
      for (const pack of await this.#packs()) {
        // It hashes each object anew, skips those that the clone has, and goes on past damage.
        const input = createReadStream(pack);
        await git(clone, ["unpack-objects", "-q", "-r"], { input }).catch(() => {});
      }
      if (existsSync(this.#folder)) {
        await git(clone, ["repack", "--quiet", "-d", "--geometric=2"]).catch(() => {});
        for (const name of Object.values(sideFolders)) {
          const side = join(this.#folder, name);
          if (existsSync(side)) await rename(side, join(clone, name));
        }
        await rename(this.#folder, join(folder, "old"));
      }
      await mkdir(dirname(this.#folder), { recursive: true });
      await rename(clone, this.#folder);
    };
    // Named for its repository, so that it counts against that disk budget while it arrives.
    await inScratch(this.#scratch, cloneInto, `${basename(this.#folder)}@`);
  }

  async setUrl(url: string): Promise<void> {
    await git(this.#folder, ["config", "--local", "--", "remote.origin.url", url]);
  }

  async fetch(options: GitOptions, refspecs = branchesAndTags): Promise<void> {
    // A ref that a power cut tears is fetched again, so ten thousand need not be synced one by one.
    const settings = ["-c", "core.fsync=objects,pack-metadata", "-c", "protocol.version=2"];
    const flags = ["--progress", "--prune", "--no-tags", "--update-shallow"];
    const without = ["--no-auto-maintenance", "--no-recurse-submodules", "--no-write-fetch-head"];
    const input = refspecs.join("\n");
    const args = [...settings, "fetch", ...flags, ...without, "--stdin", "origin"];
    await git(this.#folder, args, { ...options, input });
    if ((await this.#packs()).length > maxPacks) {
      // It merges only the small packs, so its cost follows what was fetched.
      await git(this.#folder, ["repack", "--quiet", "-d", "-n", "--geometric=2"]);
    }
    if ((await this.#filesIn("refs")).length > maxLooseRefs) {
      await git(this.#folder, ["pack-refs", "--all"]);
    }
  }

  /** The branch that the origin's HEAD names now, if it names one. */
  async originHead(url: string, options: GitOptions): Promise<string | undefined> {
    const listing = await git(this.#scratch, ["ls-remote", "--symref", "--", url, "HEAD"], options);
    return lines(listing)[0]?.match(/^ref: refs\/heads\/(.+)\tHEAD$/)?.[1];
  }

  async setHead(branch: string): Promise<void> {
    await git(this.#folder, ["symbolic-ref", "HEAD", `refs/heads/${branch}`]);
  }

  /** Removes the locks and half-written packs that a killed git leaves. */
  async clearLeftovers(): Promise<void> {
    const top = (await readdir(this.#folder).catch(() => [])).map((name) =>
      join(this.#folder, name),
    );
    const paths = [...top, ...(await this.#filesIn("refs")), ...(await this.#filesIn("objects"))];
    for (const path of paths.filter((name) =>
      /\.(lock|keep|new)$|\/(tmp_|\.tmp-)[^/]*$/.test(name),
    )) {
      // A branch may be called `x.new` or `tmp_x`, but never `x.lock`.
      const isRef = path.startsWith(join(this.#folder, "refs/")) && !path.endsWith(".lock");
      if (!isRef) await rm(path, { recursive: true, force: true });
    }
  }

  /** Reads every object, so it is only for after a failure. */
  isSound(signal?: AbortSignal): Promise<boolean> {
    const checks = [
      // Not a full fsck: that also refuses old commits with, say, a malformed date.
      git(this.#folder, ["fsck", "--connectivity-only", "--no-dangling"], { signal }),
      this.#packs().then(async (packs) => {
        for (const pack of packs) await git(this.#folder, ["verify-pack", pack], { signal });
      }),
    ];
    return Promise.all(checks).then(
      () => true,
      () => false,
    );
  }

  async #packs(): Promise<string[]> {
    return (await this.#filesIn("objects/pack")).filter((path) => path.endsWith(".pack"));
  }

  async #filesIn(part: string): Promise<string[]> {
    const folder = join(this.#folder, part);
    const options = { recursive: true, withFileTypes: true } as const;
    const entries = await readdir(folder, options).catch(() => []);
    return entries
      .filter((entry) => entry.isFile())
      .map((file) => join(file.parentPath, file.name));
  }
}

/** Blames the origin, unless the caller gave up. */
export function unreachable(
  code: string,
  action: string,
  error: unknown,
  { signal }: GitOptions,
): unknown {
  if (signal?.aborted) return error;
  const advice = "Check that it exists, and that git on the server may read it.";
  return new BerthError(code, `Could not ${action}. ${advice}\n${toFailure(error).message}`);
}
