import { hash } from "node:crypto";
import { existsSync, statSync } from "node:fs";
import { readdir } from "node:fs/promises";
import { dirname, isAbsolute, join } from "node:path";
import { BerthError } from "../../actors/error.ts";
import type { SandboxLog, SandboxSpec, Toolchain } from "../contract.ts";
import { removeTree } from "../layer.ts";
import { berthFiles, buildRoot, type RootFileSystem } from "../root-file-system.ts";
import { badRoot } from "./confine.ts";
import { checkFolder, fingerprintFolder } from "./folder-root.ts";
import { findHostPrograms, type HostPrograms, homeOf } from "./host-programs.ts";
import { planHostRoot } from "./host-root.ts";
import { ImageStore, unusedGraceMs } from "./images/store.ts";
import type { RootPlan } from "./layout.ts";
import { planOwnRoot } from "./own-root.ts";
import { stampOf, type Tree } from "./tree.ts";

export interface RootsOptions {
  /** The sandboxes' state folder, within the data folder. */
  folder: string;
  env: NodeJS.ProcessEnv;
  programs: HostPrograms;
  /** Files for every root, by path. */
  files: Record<string, string>;
  log: SandboxLog | undefined;
}

interface Built {
  root: RootFileSystem;
  stamp: string;
  /** A folder's fingerprint, if it was taken. */
  content: string | undefined;
  usedAt: number;
}

/** The key of the host's own root. The others' is their folder. */
const hostKey = "";

/** The root file systems of one server: the host's, folders, and images. */
export class Roots {
  readonly images: ImageStore;
  readonly #options: RootsOptions;
  readonly #trees: string;
  readonly #own: Tree;
  readonly #built = new Map<string, Built>();

  constructor(options: RootsOptions) {
    this.#options = options;
    this.#trees = join(options.folder, "roots");
    this.#own = berthFiles(options.files);
    this.images = new ImageStore(join(options.folder, "images"), options.log);
    this.#build(hostKey, this.#planHost(options.programs));
  }

  /** The root for a boot. An image then stays for as long as the layer or its topmost tree does. */
  async open({ rootFileSystem, layer, lowers = [] }: SandboxSpec): Promise<RootFileSystem> {
    const { root, digest } = await this.#resolve(rootFileSystem ?? null);
    this.images.pin([layer, ...lowers.slice(0, 1)], digest);
    return root;
  }

  async toolchain(name: string | null): Promise<Toolchain> {
    const { root, digest, source, content = digest } = await this.#resolve(name, true);
    return {
      rootFileSystem: digest ? `${source}@sha256:${digest}` : name,
      fingerprint: hash("sha256", JSON.stringify([content, root.identity.map(stampOf)])),
      programs: root.programs,
    };
  }

  /** Removes the images and generated trees that nothing needs, and says which images. */
  async sweep(running: readonly string[]): Promise<string[]> {
    const removed = await this.images.sweep();
    const trees = await readdir(this.#trees);
    for (const [key, { usedAt }] of this.#built) {
      const isStale = !existsSync(key) || Date.now() - usedAt > unusedGraceMs;
      if (key !== hostKey && isStale) this.#built.delete(key);
    }
    for (const tree of trees.map((name) => join(this.#trees, name))) {
      const isBuilt = [...this.#built.values()].some(({ root }) => root.folder === tree);
      if (!isBuilt && !running.includes(tree)) await removeTree(this.images.discard(tree));
    }
    return removed.map((digest) => `removed the unused image sha256:${digest}`);
  }

  async #resolve(
    name: string | null,
    isFresh = false,
  ): Promise<{ root: RootFileSystem; source?: string; digest?: string; content?: string }> {
    const { env, folder: state } = this.#options;
    if (name === null) {
      const root = this.#known(hostKey);
      return { root: root ?? this.#build(hostKey, this.#planHost(await findHostPrograms(env))) };
    }
    const [, source = name, pinned] = /^(.*)@sha256:([0-9a-f]{64})$/s.exec(name) ?? [];
    const build = async (
      folder: string,
      variables: Record<string, string>,
      content?: string,
    ): Promise<RootFileSystem> =>
      this.#build(folder, await planOwnRoot(folder, variables, this.#own), content);
    try {
      if (!isAbsolute(source)) throw badRoot("it is not an absolute path on the server");
      if (!pinned && statSync(source).isDirectory()) {
        const folder = checkFolder(source, dirname(state), homeOf(env));
        const content = isFresh ? await fingerprintFolder(folder) : undefined;
        return {
          content,
          root: this.#known(folder, content) ?? (await build(folder, {}, content)),
        };
      }
      const { digest, folder, env: variables } = await this.images.open(source, pinned);
      return { source, digest, root: this.#known(folder) ?? (await build(folder, variables)) };
    } catch (error) {
      const { code, path, message } = error as NodeJS.ErrnoException;
      const isAbsent = /^(ENOENT|ENOTDIR)$/.test(String(code)) && path === source;
      if (!(error instanceof BerthError) && !isAbsent && code !== "EACCES") throw error;
      const problem = isAbsent ? "the server has no such folder or file" : message;
      throw badRoot(`${source} cannot be a root file system: ${problem}.`);
    }
  }

  #planHost(programs: HostPrograms): RootPlan {
    return planHostRoot(programs, this.#options.env, [dirname(this.#options.folder)]);
  }

  /** A root is planned again once a part of it has been replaced, as by an upgrade. */
  #known(key: string, content?: string): RootFileSystem | undefined {
    const built = this.#built.get(key);
    if (!built || built.stamp !== stampOfRoot(built.root)) return undefined;
    if (content !== undefined && content !== built.content) return undefined;
    built.usedAt = Date.now();
    return built.root;
  }

  #build(key: string, plan: RootPlan, content?: string): RootFileSystem {
    const root = buildRoot(plan, this.#own, this.#trees);
    this.#built.set(key, { root, content, stamp: stampOfRoot(root), usedAt: Date.now() });
    return root;
  }
}

function stampOfRoot({ folder, binds, identity }: RootFileSystem): string {
  const presence = [folder, ...Object.values(binds)].map((path) => existsSync(path));
  return [...presence, ...identity.map(stampOf)].join();
}
