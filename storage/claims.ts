import { readdirSync, readlinkSync, symlinkSync } from "node:fs";
import { rm } from "node:fs/promises";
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
    try {
      const target = readlinkSync(join(this.#layout.workspaces, workspaceId));
      return join(this.#layout.layers, basename(target));
    } catch (error) {
      if ((error as NodeJS.ErrnoException).code === "ENOENT") return undefined;
      throw error;
    }
  }

  async add(workspaceId: string, layer: string): Promise<void> {
    const { workspaces } = this.#layout;
    symlinkSync(relative(workspaces, layer), join(workspaces, workspaceId));
    await flush(workspaces);
  }

  async remove(workspaceId: string): Promise<void> {
    await rm(join(this.#layout.workspaces, workspaceId), { force: true });
  }

  unclaimedLayers(): string[] {
    const { workspaces, layers } = this.#layout;
    const claimed = new Set(readdirSync(workspaces).map((id) => this.layerOf(id)));
    return readdirSync(layers)
      .map((name) => join(layers, name))
      .filter((layer) => !claimed.has(layer));
  }
}
