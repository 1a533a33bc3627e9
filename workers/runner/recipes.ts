import { hash } from "node:crypto";
import { detectCommands, detectedFiles } from "../../machines/detect-commands.ts";
import {
  changesScope,
  type InstallScope,
  isManifest,
  scopeInstall,
} from "../../machines/install-scope/index.ts";
import type { Recipe, Repository } from "../../machines/repository.ts";
import type { Sandboxes } from "../../sandbox/contract.ts";
import { git } from "../../storage/git.ts";
import type { Mirror } from "../../storage/mirror.ts";
import type { Repositories } from "./repositories.ts";

/** What a commit's files say. It holds for every commit that differs in no file that matters. */
interface Reading {
  sha: string;
  /** All else that it depends on. */
  terms: string;
  detected: Omit<Recipe, "lockfileHash">;
  scope: InstallScope;
}

/** Enough for the default branch of each repository, and the branches that threads are on. */
const keptReadings = 32;

const dayMs = 24 * 60 * 60_000;

export const digest = (...facts: unknown[]): string =>
  hash("sha256", JSON.stringify(facts)).slice(0, 24);

/** The name of the tree that holds a recipe's dependencies, if it has any. */
export function setOf({ commands, lockfileHash }: Recipe): string | undefined {
  return "install" in commands ? `dependencies-${lockfileHash.split("-")[0]}` : undefined;
}

/** Reads from the mirror how a commit is installed and built. */
export class Recipes {
  readonly #repositories: Repositories;
  readonly #sandboxes: Sandboxes;
  /** The latest last. */
  readonly #readings: Reading[] = [];

  constructor(repositories: Repositories, sandboxes: Sandboxes) {
    this.#repositories = repositories;
    this.#sandboxes = sandboxes;
  }

  /** Its `lockfileHash` is the set's key, and then the commit if a checkout's install reads it. */
  async of(repository: Repository, sha: string): Promise<Recipe> {
    const { rootFileSystem } = await this.#sandboxes.toolchain(repository.rootFileSystem);
    const { detected, scope } = await this.#read(repository, sha);
    const { commands, tool, ignored } = detected;
    const lineage = await this.lineage(repository);
    // What version ranges resolve to moves on without a commit.
    const day = scope.isLocked ? null : Math.floor(Date.now() / dayMs);
    const key =
      "install" in commands
        ? digest(lineage, commands.install, tool, ignored, scope.inputs ?? sha, day)
        : digest(lineage);
    const lockfileHash = scope.lacks === "from-sources" ? `${key}-${sha}` : key;
    return { ...detected, lockfileHash, rootFileSystem };
  }

  async scope(repository: Repository, sha: string): Promise<InstallScope> {
    return (await this.#read(repository, sha)).scope;
  }

  /** Covers what decides a tree's content, apart from the commit and the commands. */
  async lineage(repository: Repository): Promise<string> {
    const { resource, url, edition, allowHosts, allowSources, rootFileSystem } = repository;
    const { fingerprint } = await this.#sandboxes.toolchain(rootFileSystem);
    return digest(resource, url, edition, allowHosts, allowSources, fingerprint);
  }

  async #read(repository: Repository, sha: string): Promise<Reading> {
    const { resource, commands, installInputs, url } = repository;
    const terms = digest(await this.lineage(repository), commands, installInputs);
    const known = this.#readings.filter((reading) => reading.terms === terms);
    const same = known.find((reading) => reading.sha === sha);
    if (same) return same;

    const mirror = this.#repositories.mirror(resource).expect(url);
    const latest = known.at(-1);
    const reading =
      latest && (await holdsFor(latest, sha, mirror))
        ? { ...latest, sha }
        : { sha, terms, ...(await this.#readFiles(repository, sha, mirror)) };
    if (this.#readings.push(reading) > keptReadings) this.#readings.shift();
    return reading;
  }

  async #readFiles(
    repository: Repository,
    sha: string,
    mirror: Mirror,
  ): Promise<Pick<Reading, "detected" | "scope">> {
    const files = await mirror.files(sha);
    const wanted = files.filter(
      ({ path, mode }) => mode !== "160000" && (isManifest(path) || detectedFiles.includes(path)),
    );
    const contents = await mirror.texts(wanted.map(({ object }) => object));
    const texts = new Map(wanted.map(({ path }, index) => [path, String(contents[index])]));
    const { programs } = await this.#sandboxes.toolchain(repository.rootFileSystem);
    const detected = detectCommands(Object.fromEntries(texts), repository.commands, programs);
    const { installInputs, commands } = repository;
    const declared =
      installInputs && commands.install
        ? (await import("picomatch")).default(
            installInputs.flatMap((pattern) => [pattern, `${pattern.replace(/\/$/, "")}/**`]),
            { dot: true },
          )
        : undefined;
    const manifests = new Map([...texts].filter(([path]) => isManifest(path)));
    const commit = { files, texts: manifests };
    return { detected, scope: scopeInstall(detected.commands.install ?? "", commit, declared) };
  }
}

/** Costs as much as the commits differ, however many files they have. */
async function holdsFor(
  { sha: from, scope }: Reading,
  sha: string,
  mirror: Mirror,
): Promise<boolean> {
  const changes = await git(mirror.folder, ["diff-tree", "-r", "-z", from, sha]).catch(() => null);
  if (changes === null) return false;
  return [...changes.matchAll(/:(\d+) (\d+) [^\0]*\0([^\0]*)\0/g)].every(
    ([, before = "", after = "", path = ""]) =>
      !detectedFiles.includes(path) &&
      ![before, after].some((mode) => changesScope(scope, { path, mode })),
  );
}
