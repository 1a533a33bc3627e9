import { mkdirSync, readdirSync, readlinkSync, renameSync, rmSync, symlinkSync } from "node:fs";
import { basename, join, relative } from "node:path";
import type { DataLayout } from "./data-layout.ts";
import { flush } from "./flush.ts";

/**
 * Which layer each workspace has: a symlink, named for the workspace. A layer without one was
 * never handed to a thread, and so is safe to remove.
 */
export class Claims {
  readonly #layout: DataLayout;

  constructor(layout: DataLayout) {
    this.#layout = layout;
  }

  layerOf(workspaceId: string): string | undefined {
    const target = targetOf(join(this.#layout.workspaces, workspaceId));
    return target && join(this.#layout.layers, basename(target));
  }

  /** `lowers` names the sealed trees that the workspace sits on. */
  async add(workspaceId: string, layer: string, lowers = lowersOf(layer)): Promise<void> {
    const { workspaces } = this.#layout;
    mkdirSync(layer, { recursive: true, mode: 0o700 });
    noteLowers(layer, lowers);
    symlinkSync(relative(workspaces, layer), join(workspaces, workspaceId));
    await Promise.all([flush(workspaces), flush(layer)]);
  }

  /** Changes which trees are kept for a workspace. */
  async sitOn(workspaceId: string, lowers: string[]): Promise<void> {
    const layer = this.layerOf(workspaceId);
    if (!layer) return;
    noteLowers(layer, lowers);
    await flush(layer);
  }

  /** The names of the trees that any workspace sits on. */
  trees(): Set<string> {
    const layers = readdirSync(this.#layout.workspaces).flatMap((id) => this.layerOf(id) ?? []);
    return new Set(layers.flatMap(lowersOf));
  }

  /** Gives a layer to another workspace, if it still has its claim. It takes effect at the call. */
  async handOver(from: string, to: string): Promise<void> {
    const { workspaces } = this.#layout;
    if (!this.layerOf(from)) return;
    renameSync(join(workspaces, from), join(workspaces, to));
    await flush(workspaces);
  }

  /** At once, so that no layer is handed over after its remover has looked it up. */
  async remove(workspaceId: string): Promise<void> {
    rmSync(join(this.#layout.workspaces, workspaceId), { force: true });
  }

  unclaimedLayers(): string[] {
    const { workspaces, layers } = this.#layout;
    const claimed = new Set(readdirSync(workspaces).map((id) => this.layerOf(id)));
    return readdirSync(layers)
      .map((name) => join(layers, name))
      .filter((layer) => !claimed.has(layer));
  }
}

/** A link and not a file, since its text then reaches the disk with its name. */
function noteLowers(layer: string, lowers: string[]): void {
  const draft = join(layer, "lowers.draft");
  rmSync(draft, { force: true });
  symlinkSync(`:${lowers.join(":")}`, draft);
  renameSync(draft, join(layer, "lowers"));
}

function lowersOf(layer: string): string[] {
  return targetOf(join(layer, "lowers"))?.split(":").filter(Boolean) ?? [];
}

function targetOf(link: string): string | undefined {
  try {
    return readlinkSync(link);
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code === "ENOENT") return undefined;
    throw error;
  }
}
