import { BerthError } from "../../actors/error.ts";
import type { Repository, Salvage, Tip } from "../../machines/repository.ts";
import { type DataLayout, entryOf } from "../../storage/data-layout.ts";
import { Mirror } from "../../storage/mirror.ts";
import { SalvageArchive } from "../../storage/salvage-archive.ts";
import type { Watch } from "../../storage/sources/follower.ts";
import type { Forges } from "../forge/index.ts";

/** A forge may think for a minute before the first byte of a large pack. */
const stallMs = 2 * 60_000;

/** What the host knows of each repository from its mirror: branches and salvaged work. */
export class Repositories {
  readonly #layout: DataLayout;
  readonly #access: Forges["gitEnvironment"];
  readonly #mirrors = new Map<string, Mirror>();

  constructor(layout: DataLayout, forges: Pick<Forges, "gitEnvironment">) {
    this.#access = (url) => forges.gitEnvironment(url);
    this.#layout = layout;
  }

  mirror(resource: string): Mirror {
    const { mirrors, scratch } = this.#layout;
    const options = { scratch, access: this.#access, stallMs };
    const mirror = this.#mirrors.get(resource) ?? new Mirror(entryOf(mirrors, resource), options);
    this.#mirrors.set(resource, mirror);
    return mirror;
  }

  archive(resource: string): SalvageArchive<Salvage> {
    return new SalvageArchive(entryOf(this.#layout.archives, resource), this.mirror(resource));
  }

  async remove(resource: string): Promise<void> {
    await this.mirror(resource).remove();
    this.#mirrors.delete(resource);
  }

  /** Brings the mirror in line with the origin, and answers the tip to keep warm. */
  async sync(repository: Repository, watch: Watch = {}): Promise<Tip> {
    await this.mirror(repository.resource).sync(repository.url, watch);
    return this.defaultTip(repository);
  }

  /** As the mirror has it now. */
  async defaultTip({ resource, url, defaultRef }: Repository): Promise<Tip> {
    const mirror = this.mirror(resource);
    const branches = await mirror.branches();
    if (branches.size === 0) {
      const message = `${url} is empty: it has no branch. Commit to one, then try again.`;
      throw new BerthError("empty-repository", message);
    }
    const names = [...branches.keys()];
    const usual = [await mirror.head(), "main", "master", ...(names.length === 1 ? names : [])];
    const ref = defaultRef ?? usual.find((name) => branches.has(name));
    const sha = ref && branches.get(ref);
    if (ref && sha) return { ref, sha };
    const problem = ref ? `has no branch "${ref}"` : "names no default branch";
    const advice = `Set defaultRef to one of its branches: ${names.slice(0, 10).join(", ")}.`;
    throw new BerthError("unknown-ref", `${url} ${problem}. ${advice}`);
  }

  /** A branch's tip. What the mirror lacks is fetched, once. */
  async resolve(resource: string, ref: string, expected = ""): Promise<Tip> {
    const mirror = this.mirror(resource);
    let sha = (await mirror.branches()).get(ref);
    if (!sha?.startsWith(expected)) {
      await mirror.fetch();
      sha = (await mirror.branches()).get(ref);
    }
    if (!sha) {
      const message = `${resource} has no branch "${ref}". Push it, or name another.`;
      throw new BerthError("unknown-ref", message);
    }
    if (!sha.startsWith(expected)) {
      const message = `"${ref}" is at ${sha}, not ${expected}. Push that commit, or ask for this one.`;
      throw new BerthError("stale-tip", message, { details: { ref, sha } });
    }
    return { ref, sha };
  }
}
