import { BerthError } from "../../actors/error.ts";
import { Claims } from "../claims.ts";
import { dataLayout } from "../data-layout.ts";

/**
 * Keeps what a backup's database refers to on disk, until the backup has read it. The files are
 * copied after the database, so they may hold more than it knows of, and never less.
 */
export class Hold {
  readonly #claims: Claims;
  readonly #changes = new Set<Promise<unknown>>();
  readonly #released = new Map<string, { layer: string; remove(): Promise<unknown> }>();
  #backup: Promise<unknown> | undefined;

  constructor(data: string) {
    this.#claims = new Claims(dataLayout(data));
  }

  /** Runs a backup, once the changes under way have ended. */
  async during<Result>(backup: () => Promise<Result>): Promise<Result> {
    if (this.#backup) {
      throw new BerthError("backup-running", "Another backup is under way. Try again after it.");
    }
    const result = Promise.allSettled(this.#changes).then(backup);
    this.#backup = Promise.allSettled([result]);
    try {
      return await result;
    } finally {
      this.#backup = undefined;
      const removals = [...this.#released].map(([id, { layer, remove }]) =>
        this.change(() => this.#claims.add(id, layer).then(remove)),
      );
      this.#released.clear();
      await Promise.allSettled(removals);
    }
  }

  /** Moves or removes files that a backup may refer to, once no backup runs. */
  async change<Result>(work: () => Promise<Result>): Promise<Result> {
    while (this.#backup) await this.#backup;
    const result = work();
    this.#changes.add(result);
    return result.finally(() => this.#changes.delete(result));
  }

  /**
   * Removes a workspace without waiting. During a backup only its claim goes, so that the next
   * start clears the layer away if this server dies.
   */
  async removeWorkspace(id: string, remove: () => Promise<unknown>): Promise<unknown> {
    if (!this.#backup) return this.change(remove);
    const layer = this.#claims.layerOf(id);
    if (layer) this.#released.set(id, { layer, remove });
    return this.#claims.remove(id);
  }

  /** Whether a layer has lost its claim, but the backup under way has yet to read it. */
  keeps(layer: string): boolean {
    return [...this.#released.values()].some((released) => released.layer === layer);
  }

  /** The layers of these workspaces, and of those that were removed during this backup. */
  layers(claimed: string[]): Map<string, string> {
    const layers = new Map([...this.#released].map(([id, { layer }]) => [id, layer]));
    for (const id of claimed) {
      const layer = this.#claims.layerOf(id);
      if (layer) layers.set(id, layer);
    }
    return layers;
  }
}
