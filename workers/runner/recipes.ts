import { createHash } from "node:crypto";
import {
  decidesInstall,
  detectCommands,
  detectedFiles,
  type RootFiles,
} from "../../machines/detect-commands.ts";
import type { Recipe, Repository } from "../../machines/repository.ts";
import type { Sandboxes } from "../../sandbox/contract.ts";
import type { Repositories } from "./repositories.ts";

/** Reads from the mirror how a commit is installed and built. */
export class Recipes {
  readonly #repositories: Repositories;
  readonly #sandboxes: Sandboxes;

  constructor(repositories: Repositories, sandboxes: Sandboxes) {
    this.#repositories = repositories;
    this.#sandboxes = sandboxes;
  }

  async of(repository: Repository, sha: string): Promise<Recipe> {
    const { resource, commands, edition } = repository;
    const { fingerprint, rootFileSystem } = await this.#sandboxes.toolchain(
      repository.rootFileSystem,
    );
    const mirror = this.#repositories.mirror(resource);
    const hash = createHash("sha256").update(`${edition} ${fingerprint}\0`);
    const root: RootFiles = {};
    for (const { path, object } of await mirror.files(sha)) {
      if (decidesInstall(path)) hash.update(`${object} ${path}\0`);
      if (detectedFiles.includes(path)) root[path] = await mirror.text(object);
    }
    return { lockfileHash: hash.digest("hex"), rootFileSystem, ...detectCommands(root, commands) };
  }
}
