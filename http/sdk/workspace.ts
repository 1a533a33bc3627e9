import { randomUUID } from "node:crypto";
import { buffer } from "node:stream/consumers";
import { BerthError } from "../../actors/error.ts";
import type { Input, Output } from "../contract/operations.ts";
import { salvageNotice } from "./attach.ts";
import { type CheckpointKey, Checkpoints, keyOf } from "./checkpoints.ts";
import { Command } from "./commands/command.ts";
import { type Execution, execute } from "./commands/execute.ts";
import { collect, type ExecResult, type OutputHandlers } from "./commands/output.ts";
import { type Start, start } from "./commands/start.ts";
import type { Patience } from "./connection.ts";
import { Files, textOf } from "./files.ts";
import { type DetachOptions, type LinkOptions, ThreadLink } from "./thread-link.ts";

/** These hold for the workspace's whole life, and for its forks. */
export interface WorkspaceOptions
  extends LinkOptions,
    Pick<Execution, "env" | "author" | "committer"> {
  /** Leave the workspace attached at the end of `await using`, for the thread's next turn. */
  keep?: boolean;
}

export type ExecOptions = Omit<Execution, "command"> & OutputHandlers & Patience;

export type SpawnOptions = Omit<Start, "command"> & Patience;

export type DiffOptions = Pick<Input<"diff">, "base" | "path"> & Patience;

/** A thread's checkout in its sandbox. It is detached at the end of `await using`. */
export class Workspace implements AsyncDisposable {
  readonly files: Files;
  readonly checkpoints: Checkpoints;
  readonly #link: ThreadLink;
  readonly #options: WorkspaceOptions;
  #detaching: Promise<Output<"detach">> | undefined;

  constructor(link: ThreadLink, options: WorkspaceOptions) {
    this.#link = link;
    this.#options = options;
    this.files = new Files(link);
    this.checkpoints = new Checkpoints(link);
  }

  get thread(): string {
    return this.#link.thread.threadKey;
  }

  /** The latest attach's answer: `ref`, `sha`, `built` and more. */
  get info(): Output<"attach"> {
    return this.#link.attached as Output<"attach">;
  }

  /** Whether it was made without a resident, and so is not built. `info.cold` says why. */
  get cold(): boolean {
    return this.info.cold !== undefined;
  }

  /** Runs bash in /workspace, once. An exit code other than 0 is a result, and not an error. */
  exec(command: string, options: ExecOptions = {}): Promise<ExecResult> {
    const { onStdout, onStderr, signal, waitMs, ...given } = options;
    const events = execute(this.#link, this.#execution(command, given), { signal, waitMs });
    const { notify } = this.#link.connection;
    return collect(events, { onStdout, onStderr }, notify) as Promise<ExecResult>;
  }

  /** Starts a command in the background, with no time limit unless one is given. */
  spawn(command: string, { signal, waitMs, ...given }: SpawnOptions = {}): Promise<Command> {
    return start(this.#link, this.#execution(command, given), { signal, waitMs });
  }

  /** A command that was started before, here or by another program. */
  command(id: string): Command {
    return new Command(this.#link.connection, this.#link.thread, id);
  }

  /** The running commands, and the latest background ones. */
  async processes(patience?: Patience): Promise<Output<"processes">["processes"]> {
    const { processes } = await this.#link.call(
      "anywhere",
      (api, thread, options) => api.processes(thread, options),
      patience,
    );
    return processes;
  }

  /** Kills every process, and keeps the files. */
  hardStop(patience?: Patience): Promise<Output<"hardStop">> {
    return this.#link.call(
      "anywhere",
      (api, thread, options) => api.hardStop(thread, options),
      patience,
    );
  }

  /** Its committed, staged, unstaged and untracked work, as one patch for `git apply`. */
  async diff(options?: DiffOptions): Promise<string> {
    return textOf(await this.diffBytes(options), "The diff", "diffBytes");
  }

  /** The same patch, also of files that are not UTF-8. */
  diffBytes({ base, path, ...patience }: DiffOptions = {}): Promise<Buffer> {
    return this.#link.call(
      "anywhere",
      // The server is silent until git has finished, however long that takes.
      (api, thread, { signal }) => buffer(api.diff({ ...thread, base, path }, { signal })),
      patience,
    );
  }

  /** The files of its diff. */
  changes({ base, path, ...patience }: DiffOptions = {}): Promise<Output<"changes">> {
    return this.#link.call(
      "anywhere",
      (api, thread, options) => api.changes({ ...thread, base, path }, options),
      patience,
    );
  }

  /** The way to a port: `link` for a browser, `url` and the bearer `token` for a program. */
  preview(
    port: number,
    { path, ...patience }: { path?: string } & Patience = {},
  ): Promise<Output<"preview">> {
    return this.#link.call(
      "anywhere",
      (api, thread, options) => api.preview({ ...thread, port, path }, options),
      patience,
    );
  }

  /** Starts that many new threads, or the named ones, each on a copy of this one's files. */
  async fork(
    threads: number | string[],
    { from, ...patience }: { from?: CheckpointKey } & Patience = {},
  ): Promise<Workspace[] & AsyncDisposable> {
    const { connection, thread: source } = this.#link;
    const newKey = (): string => `${this.thread.slice(0, 100)}.${randomUUID().slice(0, 8)}`;
    const into = typeof threads === "number" ? Array.from({ length: threads }, newKey) : threads;
    const input = { into, checkpoint: from && keyOf(from), callId: randomUUID() };
    await this.#link.call(
      "same-workspace",
      (api, thread, options) => api.fork({ ...thread, ...input }, options),
      patience,
    );
    const open = async (threadKey: string): Promise<Workspace> => {
      const call = { resource: source.resource, runId: source.runId, threadKey };
      const link = new ThreadLink(connection, call, this.#options);
      await link.attach({ reuse: true }, patience);
      return new Workspace(link, this.#options);
    };
    return disposedTogether(await Promise.all(into.map(open)));
  }

  /** Sets when the run that `runId` named ends, if it has not detached by then. */
  setDeadline(remainingMs: number, patience?: Patience): Promise<Output<"runDeadline">> {
    return this.#link.call(
      "anywhere",
      (api, thread, options) =>
        api.runDeadline({ ...thread, runId: thread.runId as string, remainingMs }, options),
      patience,
    );
  }

  /** Ends its commands, saves its work as `salvaged`, and removes it. Throws if it must stay. */
  detach(options: DetachOptions = {}): Promise<Output<"detach">> {
    this.#detaching ??= this.#link.detach(options).catch((error) => {
      this.#detaching = undefined;
      throw error;
    });
    return this.#detaching;
  }

  async [Symbol.asyncDispose](): Promise<void> {
    if (this.#options.keep || this.#detaching) return;
    try {
      const notice = salvageNotice(this.thread, (await this.detach()).salvaged);
      if (notice) this.#link.connection.notify(notice);
    } catch (error) {
      // The thread has gone on to another run or workspace, which is not this handle's to end.
      const others = ["stale-fence", "run-held", "workspace-replaced", "not-onboarded"];
      if (!(error instanceof BerthError && others.includes(error.code))) throw error;
    }
  }

  #execution<Given extends Pick<Execution, "env">>(
    command: string,
    given: Given,
  ): Given & Pick<Execution, "command" | "author" | "committer"> {
    const { env, author, committer } = this.#options;
    return { author, committer, ...given, env: { ...env, ...given.env }, command };
  }
}

function disposedTogether(workspaces: Workspace[]): Workspace[] & AsyncDisposable {
  const all = [...workspaces];
  const dispose = async (): Promise<void> => {
    const disposals = all.map((workspace) => workspace[Symbol.asyncDispose]());
    await Promise.allSettled(disposals);
    await Promise.all(disposals);
  };
  return Object.defineProperty(workspaces, Symbol.asyncDispose, { value: dispose }) as never;
}
