import { existsSync } from "node:fs";
import { readdir } from "node:fs/promises";
import { join } from "node:path";
import { BerthError } from "../../../actors/error.ts";
import type { Repository, Snapshot } from "../../../machines/repository.ts";
import { entryOf } from "../../../storage/data-layout.ts";
import type { Job } from "../checkout.ts";
import type { Host } from "../host.ts";

export interface StoredItem {
  kind: string;
  name: string;
  bytes?: number;
}

/** Keeps the snapshots that have been built. */
export class Snapshots {
  readonly #host: Host;

  constructor(host: Host) {
    this.#host = host;
  }

  async isWhole({ resource }: Repository, { lowers }: Snapshot): Promise<boolean> {
    const folder = entryOf(this.#host.layout.snapshots, resource);
    return lowers.every((name) => existsSync(join(folder, name)));
  }

  async archive(_repository: Repository, _snapshot: Snapshot, _job: Job): Promise<void> {}

  async restore(repository: Repository, snapshot: Snapshot, _job: Job): Promise<void> {
    if (await this.isWhole(repository, snapshot)) return;
    throw new BerthError("no-archive", `Snapshot ${snapshot.id} has no archive.`);
  }

  async prune({ resource }: Repository, _keep: Snapshot[]): Promise<void> {
    const { sandboxes, layout, hold } = this.#host;
    await hold.change(() => sandboxes.remove(entryOf(layout.builds, resource)));
  }

  async inventory(resource: string): Promise<StoredItem[]> {
    const names = await readdir(entryOf(this.#host.layout.snapshots, resource)).catch(() => []);
    return names.map((name) => ({ kind: "tree", name }));
  }
}
