import { BerthError, toFailure } from "../../actors/error.ts";
import type { CallOptions, Client } from "../client.ts";
import type { Input, Output } from "../contract/operations.ts";
import { attach, type Fallback, noticesOf } from "./attach.ts";
import type { Connection, Patience } from "./connection.ts";
import { abortable, last, only } from "./waiting.ts";

/** What every call on a thread carries. */
export type ThreadCall = Pick<
  Input<"detach">,
  "resource" | "threadKey" | "runId" | "fence" | "workspaceId"
>;

/**
 * Where a call may be sent again, when it is unknown if it took effect.
 * - `anywhere`: twice is as good as once, as with a read.
 * - `same-workspace`: it carries an id, which only the workspace that it reached remembers.
 * - `never`: the caller is told instead.
 */
export type Repeat = "anywhere" | "same-workspace" | "never";

export type Send<Answer> = (api: Client, thread: ThreadCall, options: CallOptions) => Answer;

export interface LinkOptions extends Fallback, Pick<Patience, "waitMs"> {
  /** Nothing can be pushed. Builds and tests still write. */
  readonly?: boolean;
}

export type DetachOptions = Pick<Input<"detach">, "force" | "pushed"> & Patience;

/** Makes one attach, and tells people what is unusual about it. */
export type Attacher = (input: Input<"attach">, signal?: AbortSignal) => Promise<Output<"attach">>;

/** A workspace that is gone again this often within one call is being fought over. */
const maxReattaches = 2;

/** Makes calls on a thread's workspace, and brings the workspace back when it is gone. */
export class ThreadLink {
  readonly connection: Connection;
  readonly options: LinkOptions;
  readonly #attacher: Attacher;
  #thread: ThreadCall;
  #attached: Output<"attach"> | undefined;
  #reattaching: Promise<void> | undefined;
  #isClosed = false;

  constructor(
    connection: Connection,
    thread: ThreadCall,
    options: LinkOptions = {},
    attacher?: Attacher,
  ) {
    this.#attacher = attacher ?? this.#attachWithNotices.bind(this);
    this.connection = connection;
    this.options = options;
    this.#thread = thread;
  }

  get thread(): ThreadCall {
    return this.#thread;
  }

  /** The latest attach's answer. */
  get attached(): Output<"attach"> | undefined {
    return this.#attached;
  }

  async attach(request: Partial<Input<"attach">>, { signal }: Patience = {}): Promise<void> {
    const { workspaceId: _, ...thread } = this.#thread;
    const input = { ...thread, readonly: this.options.readonly, ...request };
    const answer = await this.#attacher(input, signal);
    this.#attached = answer;
    this.#thread = { ...thread, workspaceId: answer.workspaceId };
  }

  /** Throws if the workspace stays. Otherwise no call passes this link again. */
  async detach({
    force = true,
    pushed,
    signal,
    waitMs = this.options.waitMs,
  }: DetachOptions): Promise<Output<"detach">> {
    const { connection } = this;
    this.#isClosed = true;
    try {
      await this.#reattaching?.catch(() => {});
      const answer = await connection.call(
        (options) => connection.api.detach({ ...this.#thread, force, pushed }, options),
        { signal, waitMs, isRepeatable: true },
      );
      const [, code = "", message = ""] = /^([\w-]+): (.*)/s.exec(answer.reason ?? "") ?? [];
      if (answer.released || code === "not-attached" || code === "workspace-evicted") return answer;
      throw new BerthError(code, message);
    } catch (error) {
      this.#isClosed = false;
      throw error;
    }
  }

  call<Result>(repeat: Repeat, send: Send<Promise<Result>>, patience?: Patience): Promise<Result> {
    return last(this.stream(repeat, (...args) => only(send(...args)), patience));
  }

  async *stream<Item>(
    repeat: Repeat,
    open: Send<AsyncIterable<Item>>,
    { signal, waitMs = this.options.waitMs }: Patience = {},
  ): AsyncGenerator<Item> {
    const { connection } = this;
    let mayHaveActed = false;
    const onEffect = (): void => {
      mayHaveActed = true;
    };
    const terms = {
      signal,
      waitMs,
      isRepeatable: repeat !== "never",
      isResumed: repeat === "same-workspace",
      onEffect,
    };
    for (let reattaches = 0; ; reattaches++) {
      if (this.#isClosed) throw closed(this.#thread);
      const thread = this.#thread;
      try {
        return yield* connection.stream((options) => open(connection.api, thread, options), terms);
      } catch (error) {
        if (!isGone(error) || reattaches === maxReattaches) throw error;
        if (mayHaveActed && repeat !== "anywhere") throw lostWithWorkspace(error);
        await abortable(this.#recover(thread, error), signal);
      }
    }
  }

  async #attachWithNotices(
    input: Input<"attach">,
    signal?: AbortSignal,
  ): Promise<Output<"attach">> {
    const answer = await attach(this.connection, input, { ...this.options, signal });
    for (const notice of noticesOf(input.threadKey, answer)) this.connection.notify(notice);
    return answer;
  }

  /** Calls that find the workspace gone together share one attach. */
  async #recover(tried: ThreadCall, error: BerthError): Promise<void> {
    if (this.#isClosed || tried !== this.#thread) return;
    // Somebody else's attach made that workspace, for work of their own.
    if (error.code === "workspace-replaced" && !this.#reattaching) throw error;
    this.#reattaching ??= this.#reattach(error).finally(() => {
      this.#reattaching = undefined;
    });
    await this.#reattaching;
  }

  /** The call was meant for the work that the workspace held, so that comes back too. */
  async #reattach({ details = {} }: BerthError): Promise<void> {
    const { threadKey, workspaceId } = this.#thread;
    // To a link that never saw the workspace, a detach means that the thread was done with it.
    const restore = (details.salvaged ?? (workspaceId && details.detachedWork)) as
      | string
      | undefined;
    const isRestored = restore !== undefined && (await this.#restore(restore));
    if (!isRestored) {
      const refHint = this.#attached?.ref;
      await this.attach(refHint ? { refHint, refByDefault: true } : {});
    }
    if (!restore && !workspaceId) return;
    const outcome = isRestored
      ? "Its work is restored."
      : `It has a new one${restore ? ", but its saved work has expired" : ""}.`;
    const message = `The workspace of ${threadKey} had been removed. ${outcome}`;
    this.connection.notify({ type: "reattached", message });
  }

  async #restore(restore: string): Promise<boolean> {
    try {
      await this.attach({ restore });
      return true;
    } catch (error) {
      if (toFailure(error).code === "unknown-salvage") return false;
      throw error;
    }
  }
}

/** Whether the call found no workspace, or another one than it named. */
export function isGone(error: unknown): error is BerthError {
  return error instanceof BerthError && error.details?.needs === "attach";
}

function lostWithWorkspace(cause: BerthError): BerthError {
  const message = `The workspace went while this call was under way. It may have taken effect, so it is not made again. ${cause.message}`;
  const salvaged = cause.details?.salvaged ?? cause.details?.detachedWork;
  return new BerthError("exec-lost", message, { details: { salvaged }, cause });
}

function closed({ threadKey }: ThreadCall): BerthError {
  return new BerthError("detached", `This handle of ${threadKey} is closed. Attach for a new one.`);
}
