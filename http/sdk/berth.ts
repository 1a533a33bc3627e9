import { randomUUID } from "node:crypto";
import { type Client, type ClientOptions, createClient } from "../client.ts";
import { Connection, type ConnectionOptions, type Patience } from "./connection.ts";
import { ThreadLink } from "./thread-link.ts";
import { Workspace, type WorkspaceOptions } from "./workspace.ts";

export interface BerthOptions extends Partial<ClientOptions>, ConnectionOptions {}

export interface AttachOptions extends WorkspaceOptions, Patience {
  /** Such as `job:42`. The same key gives the same workspace. A new thread by default. */
  thread?: string;
  /** The branch. By default the thread's own, or else the repository's default branch. */
  ref?: string;
  /** The commit that the branch must be at. */
  sha?: string;
  /** Take the workspace exactly as it stands, or fail with `needs-recreate`. */
  reuse?: boolean;
  /** The id of salvaged work to bring back. */
  restore?: string;
  /** The thread's own pull request. A thread on the default branch moves to its branch. */
  ownPr?: { number: number; ref: string };
  /** Names a run. A new one starts clean, and keeps its workspace from every sweep. */
  runId?: string;
  /** A rising number. Calls with a lower one are refused from then on. */
  fence?: number;
}

const defaultUrl = "http://127.0.0.1:7420";

/**
 * A Berth server, for programs that work in its workspaces. Keep one for each server: its
 * workspaces share a circuit breaker. `url` and `token` default to BERTH_URL and BERTH_TOKEN.
 *
 * @example
 * const berth = new Berth();
 * await using ws = await berth.attach("acme/shop", { thread: "job:42", ref: "main" });
 * const { exitCode } = await ws.exec("npm test", { onStdout: print });
 */
export class Berth {
  /** Every operation as it is on the wire, with no waiting or repeating. */
  readonly api: Client;
  readonly #connection: Connection;

  constructor({
    url = process.env.BERTH_URL || defaultUrl,
    token = process.env.BERTH_TOKEN,
    ...options
  }: BerthOptions = {}) {
    this.api = createClient({ url, token });
    this.#connection = new Connection(this.api, options);
  }

  /** Gives a thread its workspace in a repository, such as `acme/shop`. */
  async attach(repository: string, options: AttachOptions = {}): Promise<Workspace> {
    const { thread = `sdk:${randomUUID()}`, runId, fence, signal, ...rest } = options;
    const { ref: refHint, sha, reuse, restore, ownPr, ...lasting } = rest;
    const resource = `repo:${repository.replace(/^repo:/, "")}`.toLowerCase();
    const call = { resource, threadKey: thread, runId, fence };
    const link = new ThreadLink(this.#connection, call, lasting);
    await link.attach({ refHint, sha, reuse, restore, ownPr }, { signal });
    return new Workspace(link, lasting);
  }
}
