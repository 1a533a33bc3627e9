import { readdir } from "node:fs/promises";
import type { Logger } from "pino";
import type { Salvage } from "../machines/repository.ts";
import type { Hold } from "../storage/backup/hold.ts";
import { type DataLayout, dataLayout } from "../storage/data-layout.ts";
import { exportSalvage } from "../storage/salvage-export.ts";
import type { Repositories } from "./runner/repositories.ts";

export interface SalvageOptions {
  data: string;
  salvageTtlDays: number;
  log: Logger;
}

const dayMs = 24 * 60 * 60_000;

/** The salvaged work of every repository, onboarded or not. */
export class Salvages {
  readonly #repositories: () => Repositories;
  readonly #hold: Hold;
  readonly #layout: DataLayout;
  readonly #ttlMs: number;
  readonly #log: Logger;

  constructor(repositories: () => Repositories, hold: Hold, options: SalvageOptions) {
    this.#repositories = repositories;
    this.#hold = hold;
    this.#layout = dataLayout(options.data);
    this.#ttlMs = options.salvageTtlDays * dayMs;
    this.#log = options.log;
  }

  async list(only?: string): Promise<(Salvage & { expiresAt: string })[]> {
    const found: (Salvage & { expiresAt: string })[] = [];
    for (const resource of only ? [only] : await this.#resources()) {
      for (const { usedAt, ...salvage } of await this.#repositories().archive(resource).list()) {
        found.push({ ...salvage, expiresAt: new Date(usedAt + this.#ttlMs).toISOString() });
      }
    }
    return found;
  }

  export(resource: string, id: string, signal: AbortSignal): AsyncIterable<Uint8Array> {
    const { scratch } = this.#layout;
    return exportSalvage(this.#repositories().archive(resource), id, { scratch, signal });
  }

  /** Answers the ids that it removed. A damaged archive is left as it is, and stops no other. */
  async expire(): Promise<string[]> {
    const expired: string[] = [];
    for (const resource of await this.#resources()) {
      const archive = this.#repositories().archive(resource);
      try {
        for (const id of await this.#hold.change(() => archive.expire(Date.now() - this.#ttlMs))) {
          this.#log.info({ event: "salvage-expired", resource, id }, "Salvaged work has expired");
          expired.push(id);
        }
      } catch (err) {
        this.#log.error({ resource, err }, "Salvaged work could not be expired");
      }
    }
    return expired;
  }

  async #resources(): Promise<string[]> {
    const entries = await readdir(this.#layout.archives, { withFileTypes: true });
    return entries
      .filter((entry) => entry.isDirectory() && entry.name.includes("+"))
      .map(({ name }) => `repo:${name.replace("+", "/")}`);
  }
}
