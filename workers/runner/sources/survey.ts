import { BerthError, toFailure } from "../../../actors/error.ts";
import { decideSource } from "../../../machines/decide-source.ts";
import type { Repository } from "../../../machines/repository.ts";
import { type Mirror, maxSubmodules } from "../../../storage/mirror.ts";
import type { Watch } from "../../../storage/sources/follower.ts";
import { lfsPointers, type Pointers } from "../../../storage/sources/lfs.ts";
import type { Part } from "../in-guest/placed.ts";
import { configIn, submodulesOf } from "./declarations.ts";

/** A part of a checkout, and where the host keeps it. */
export interface Source extends Omit<Part, "lfs"> {
  mirror: Mirror;
  pointers: Pointers | undefined;
}

export interface SurveyOptions extends Watch {
  /** Leaves out what cannot be had, where a failure would keep a thread from its saved work. */
  isLenient?: boolean;
}

/** Commits known to have neither, so that attaching to one need not list its files. */
const plainCommits = new Set<string>();
const maxPlainCommits = 1000;

/**
 * A commit and its submodules at every depth, parents first, with their commits fetched. Empty if
 * it has neither submodules nor LFS files.
 */
export async function survey(
  mirror: Mirror,
  repository: Repository,
  sha: string,
  options: SurveyOptions,
): Promise<Source[]> {
  if (plainCommits.has(sha)) return [];
  const pointers = await lfsPointers(mirror, sha);
  if (!pointers && (await submodulesOf(mirror, sha)).length === 0) {
    if (plainCommits.size >= maxPlainCommits) plainCommits.clear();
    plainCommits.add(sha);
    return [];
  }
  const root = { path: ".", gitDir: ".git", url: repository.url, sha, mirror };
  const sources: Source[] = [{ ...root, pointers }];
  let count = 0;
  for (const parent of sources) {
    for (const declared of await submodulesOf(parent.mirror, parent.sha)) {
      if (++count > maxSubmodules) {
        const message = `${repository.resource} has over ${maxSubmodules} submodules. Leave some out with \`!\` in allowSources.`;
        throw new BerthError("source-refused", message);
      }
      const path = parent.link ? `${parent.path}/${declared.path}` : declared.path;
      await leniently(options, async () => {
        const allowed = permit(`The submodule ${path}`, declared.url, parent, repository);
        if (!allowed) return void count--;
        const { url, isAnonymous } = allowed;
        const own = mirror.submodule(url, isAnonymous);
        await obtain(own, { path, url, sha: declared.sha }, isAnonymous, options);
        const link = { name: declared.name, parent: parent.gitDir };
        const gitDir = `${parent.gitDir}/modules/${declared.folder}`;
        const pointers = await lfsPointers(own, declared.sha);
        sources.push({ path, gitDir, url, sha: declared.sha, link, mirror: own, pointers });
      });
    }
  }
  return sources;
}

/** The LFS server that a part's `.lfsconfig` names; null if the admin wants it left alone. */
export async function lfsEndpoint(
  source: Source,
  repository: Repository,
): Promise<Allowed | undefined | null> {
  const settings = await configIn(source.mirror, source.sha, ".lfsconfig");
  const written = settings.get("lfs.url") ?? settings.get("remote.origin.lfsurl");
  if (!written) {
    return repository.allowSources?.includes(`!${source.url}`) ? null : undefined;
  }
  // The usual one is a repository's URL with this ending, and is judged as that repository.
  const [, base = "", ending = ""] = written.match(/^(.*?)((?:\.git)?\/info\/lfs\/?)?$/s) ?? [];
  const allowed = permit(`The .lfsconfig in ${source.path}`, base, source, repository);
  if (!allowed) return null;
  return ending ? allowed : { ...allowed, endpoint: allowed.url };
}

export interface Allowed {
  url: string;
  endpoint?: string;
  isAnonymous: boolean;
}

export async function leniently(
  { isLenient, signal }: SurveyOptions,
  work: () => Promise<unknown>,
): Promise<void> {
  await work().catch((error) => {
    if (!isLenient || signal?.aborted) throw error;
  });
}

function permit(
  subject: string,
  written: string,
  parent: Source,
  repository: Repository,
): Allowed | undefined {
  const decision = decideSource(written, parent.url, repository);
  if (decision.access === "skipped") return undefined;
  if (decision.access !== "refused") {
    return { url: decision.url, isAnonymous: decision.access === "anonymous" };
  }
  const advice =
    "An admin can add it to the repository's allowSources (--allow-source), or add '!*' to go without.";
  throw new BerthError("source-refused", `${subject} was not read: ${decision.reason}. ${advice}`);
}

async function obtain(
  mirror: Mirror,
  { path, url, sha }: Pick<Part, "path" | "url" | "sha">,
  isAnonymous: boolean,
  watch: Watch,
): Promise<void> {
  const isThere = await mirror.obtain(sha, watch).catch((error) => {
    watch.signal?.throwIfAborted();
    const hint = isAnonymous
      ? " It was asked for without credentials: if it is private, an admin can add it to allowSources, or leave it empty with a `!` before it."
      : "";
    const message = `The submodule ${path} could not be fetched.${hint}\n${toFailure(error).message}`;
    throw new BerthError("submodule-failed", message);
  });
  if (isThere) return;
  const message = `The submodule ${path} is pinned to ${sha}, which ${url} does not have. Push that commit.`;
  throw new BerthError("submodule-failed", message);
}
