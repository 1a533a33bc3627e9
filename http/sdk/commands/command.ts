import { addAbortSignal, Readable } from "node:stream";
import { BerthError, toFailure } from "../../../actors/error.ts";
import { maxStdinBytes } from "../../contract/commands.ts";
import type { Input } from "../../contract/operations.ts";
import type { Connection, Patience } from "../connection.ts";
import { isGone, type ThreadCall } from "../thread-link.ts";
import {
  type CommandEvent,
  Cursor,
  collect,
  type ExecResult,
  type Exit,
  type Offsets,
  type OutputHandlers,
  type Transcript,
} from "./output.ts";

export type Signal = NonNullable<Input<"kill">["signal"]>;

export type Stdin = string | Uint8Array | AsyncIterable<string | Uint8Array>;

export interface ReadOptions extends Patience {
  from?: Offsets;
}

/** How far back `waitFor` looks, so that a match may span pieces of output. */
const matchWindowCharacters = 16_000;

/** A command that was started before. It belongs to one workspace, and never follows an attach. */
export class Command implements AsyncDisposable {
  /** With this, any process gets the command again from `workspace.command(id)`. */
  readonly id: string;
  readonly #connection: Connection;
  readonly #call: ThreadCall & { execId: string };
  #lastWrite: Promise<unknown> = Promise.resolve();
  /** Undefined where only the server knows it. */
  #stdinOffset: number | undefined;

  constructor(connection: Connection, thread: ThreadCall, id: string, stdinOffset?: number) {
    this.id = id;
    this.#connection = connection;
    this.#call = { ...thread, execId: id };
    this.#stdinOffset = stdinOffset;
  }

  /** Its events with every byte, until it exits. Leaving the loop leaves it running. */
  events({
    from,
    follow = true,
    ...patience
  }: ReadOptions & { follow?: boolean } = {}): AsyncIterable<CommandEvent> {
    const { api } = this.#connection;
    const cursor = new Cursor(from);
    return this.#connection.stream(
      (options) => cursor.read(api.logs({ ...this.#call, follow, from: cursor.from }, options)),
      { ...patience, isRepeatable: true, isResumed: true },
    );
  }

  /** Waits for its exit. The handlers get its output from the start. */
  wait(options: ReadOptions & OutputHandlers = {}): Promise<ExecResult> {
    return collect(this.events(options), options, this.#connection.notify) as Promise<ExecResult>;
  }

  /** Its output so far, and its exit if it has one. */
  logs(options: ReadOptions = {}): Promise<Transcript & Partial<Exit>> {
    return collect(this.events({ ...options, follow: false }));
  }

  /** Waits until it has printed this on either stream, such as a server's "listening". */
  async waitFor(pattern: string | RegExp, options: ReadOptions = {}): Promise<string> {
    const decoders = { stdout: new TextDecoder(), stderr: new TextDecoder() };
    const recent = { stdout: "", stderr: "" };
    for await (const event of this.events(options)) {
      if (!("data" in event)) continue;
      const text = recent[event.type] + decoders[event.type].decode(event.data, { stream: true });
      if (typeof pattern === "string" && text.includes(pattern)) return pattern;
      const match = typeof pattern !== "string" && text.match(pattern);
      if (match) return match[0];
      recent[event.type] = text.slice(-matchWindowCharacters);
    }
    const end = `${recent.stdout.slice(-1000)}${recent.stderr.slice(-1000)}`;
    const message = `The command ended without printing ${pattern}. The end of its output:\n${end}`;
    throw new BerthError("not-printed", message);
  }

  /** Writes to its stdin, or types on its terminal. Writes arrive in order, and once each. */
  write(data: string | Uint8Array, patience: Patience = {}): Promise<void> {
    return this.#write(data, {}, patience);
  }

  /** Ends its input. */
  end(patience: Patience = {}): Promise<void> {
    return this.#write("", { end: true }, patience);
  }

  /** Writes all of this, as fast as it reads, and ends its input. It may exit before that. */
  async feed(stdin: Stdin, patience: Patience = {}): Promise<void> {
    const parts = typeof stdin === "string" || stdin instanceof Uint8Array ? [stdin] : stdin;
    // A stream that has nothing to say, such as a keyboard, would keep the program from exiting.
    if (parts instanceof Readable && patience.signal) addAbortSignal(patience.signal, parts);
    try {
      for await (const part of parts) await this.#write(part, { isSoleWriter: true }, patience);
      await this.#write("", { isSoleWriter: true, end: true }, patience);
    } catch (error) {
      if (toFailure(error).code !== "not-running") throw error;
    }
  }

  async resize(size: { columns: number; rows: number }, patience: Patience = {}): Promise<void> {
    const { api } = this.#connection;
    await this.#connection.call((options) => api.resize({ ...this.#call, ...size }, options), {
      ...patience,
      isRepeatable: true,
    });
  }

  /** Signals all its processes. False if it had none. */
  async kill(signal: Signal = "SIGKILL", patience: Patience = {}): Promise<boolean> {
    const { api } = this.#connection;
    const { found } = await this.#connection.call(
      (options) => api.kill({ ...this.#call, signal }, options),
      // To many programs, a second Ctrl-C means more than the first.
      { ...patience, isRepeatable: signal === "SIGKILL" },
    );
    return found;
  }

  async [Symbol.asyncDispose](): Promise<void> {
    await this.kill().catch((error) => {
      if (!isGone(error)) throw error;
    });
  }

  /** Bytes at an offset that another handle has passed would be skipped, so others ask for it. */
  #write(
    data: string | Uint8Array,
    { end = false, isSoleWriter = false },
    patience: Patience,
  ): Promise<void> {
    const bytes = Buffer.from(data);
    const { api } = this.#connection;
    const send = async (input: Partial<Input<"stdin">>): Promise<number> => {
      const answer = await this.#connection.call(
        (options) => api.stdin({ ...this.#call, ...input }, options),
        { ...patience, isRepeatable: true, isResumed: true },
      );
      return answer.offset;
    };
    const written = this.#lastWrite.then(async () => {
      let offset = (isSoleWriter ? this.#stdinOffset : undefined) ?? (await send({}));
      // If this fails, any part of it may have arrived.
      this.#stdinOffset = undefined;
      for (let at = 0; at < bytes.length; at += maxStdinBytes) {
        const part = bytes.subarray(at, at + maxStdinBytes);
        await send({ data: part.toString("base64"), offset });
        offset += part.length;
      }
      if (end) await send({ offset, end });
      this.#stdinOffset = offset;
    });
    this.#lastWrite = written.catch(() => {});
    return written;
  }
}
