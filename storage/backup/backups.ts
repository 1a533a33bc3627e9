import { existsSync, readdirSync } from "node:fs";
import { lstat, mkdir, realpath, rm, symlink } from "node:fs/promises";
import { basename, dirname, join, relative, resolve } from "node:path";
import { BerthError, toFailure } from "../../actors/error.ts";
import { dataLayout } from "../data-layout.ts";
import type { Database } from "../database.ts";
import { copyDatabase } from "./copy-database.ts";
import { Draft, isBackup } from "./file.ts";
import { Hold } from "./hold.ts";
import { appendPiece, type Flaw, piecesOf } from "./pieces.ts";
import { ownMode } from "./tools.ts";

export interface Backup {
  file: string;
  bytes: number;
  createdAt: string;
  /** The parts of the data folder whose copy is not exact. `workspace` is a workspace's id. */
  inexact: { path: string; flaw: Flaw; workspace?: string }[];
}

/** Writes backups of a data folder, for the holder of its lock. */
export class Backups {
  readonly #data: string;
  /** Holds the database's copy and the claims that go with it, until they are packed. */
  readonly #staging: string;
  readonly #database: Database;
  readonly #hold: Hold;
  readonly #closing = new AbortController();
  #ended: Promise<unknown> = Promise.resolve();

  constructor(data: string, database: Database, hold = new Hold(data)) {
    this.#data = data;
    this.#staging = join(dataLayout(data).scratch, "backup");
    this.#database = database;
    this.#hold = hold;
  }

  async write(file: string, given?: AbortSignal): Promise<Backup> {
    const signal = AbortSignal.any([this.#closing.signal, ...(given ? [given] : [])]);
    const written = this.#hold.during(() => this.#write(resolve(file), signal));
    this.#ended = Promise.allSettled([this.#ended, written]).then(() => {});
    return written.catch((cause) => {
      signal.throwIfAborted();
      const { code, message } = toFailure(cause);
      if (code !== "internal" && code !== "tool-failed") throw cause;
      const advice = "Check its folder, and the free space there and in the data folder.";
      throw new BerthError("backup-failed", `${file} was not written (${message}). ${advice}`, {
        cause,
      });
    });
  }

  /** Ends a backup that is under way. */
  async close(): Promise<void> {
    this.#closing.abort(new BerthError("closed", "Berth is stopping, so no backup was written."));
    await this.#ended;
  }

  async #write(file: string, signal: AbortSignal): Promise<Backup> {
    signal.throwIfAborted();
    await this.#checkTarget(file);
    const createdAt = new Date().toISOString();
    const hasSandboxes = existsSync(dataLayout(this.#data).layers);
    const mode = hasSandboxes ? ownMode : undefined;
    const inexact: Backup["inexact"] = [];
    const clear = (): Promise<void> => rm(this.#staging, { recursive: true, force: true });

    const bytes = await Draft.write(file, { createdAt, mode }, async (draft) => {
      await clear();
      const workspaces = await this.#stage();
      await appendPiece(draft, { path: "." }, { cwd: this.#staging, signal });
      await clear();
      for (const piece of piecesOf(this.#data, [...workspaces.keys()])) {
        const flaw = await appendPiece(draft, piece, { cwd: this.#data, mode, signal });
        const workspace = workspaces.get(join(this.#data, piece.path));
        if (flaw) inexact.push({ path: piece.path, flaw, workspace });
      }
    }).finally(clear);
    return { file, bytes, createdAt, inexact };
  }

  /** Copies the database and the claims of that moment. Returns each layer's workspace. */
  async #stage(): Promise<Map<string, string>> {
    const { workspaces } = dataLayout(this.#data);
    const staged = dataLayout(this.#staging).workspaces;
    await mkdir(staged, { recursive: true, mode: 0o700 });
    const layers = await copyDatabase(this.#database, this.#data, this.#staging, () =>
      this.#hold.layers(existsSync(workspaces) ? readdirSync(workspaces) : []),
    );
    for (const [id, layer] of layers) await symlink(relative(workspaces, layer), join(staged, id));
    return new Map([...layers].map(([id, layer]) => [layer, id]));
  }

  async #checkTarget(file: string): Promise<void> {
    const real = join(await realpath(dirname(file)), basename(file));
    // Before the file is looked at: opening the lock or the database would drop its lock.
    if (`${real}/`.startsWith(`${await realpath(this.#data)}/`)) {
      const message = `${file} is in the data folder, and would be lost with it. Name a place outside.`;
      throw new BerthError("invalid-input", message);
    }
    if (existsSync(file) && !(await isReplaceable(file))) {
      const message = `${file} exists, and only a backup is replaced. Name another file.`;
      throw new BerthError("invalid-input", message);
    }
  }
}

/** A link is not opened, as it could lead to the lock. */
async function isReplaceable(file: string): Promise<boolean> {
  const entry = await lstat(file);
  return entry.isFile() && (entry.size === 0 || isBackup(file));
}
