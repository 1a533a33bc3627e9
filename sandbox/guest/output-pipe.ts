import { readSync } from "node:fs";
import { Socket, type SocketConstructorOpts } from "node:net";
import { pipeCapacityBytes } from "./layout.ts";

const scratch = Buffer.allocUnsafe(256 * 1024);

/** A read costs the same however little it gets, so a busy pipe is left to fill between two. */
const gathering = { fromBytes: 4096, restMs: 3 };

/** The read end of a shell's output. It buffers nothing, so what is unread is in the pipe. */
export class OutputPipe {
  /** Resolves when the last process that could write to it has gone. */
  readonly ended: Promise<void>;
  readonly #descriptor: number;
  readonly #socket: Socket;
  #onData: ((data: Buffer) => void) | undefined;
  #isPaused = false;
  #rest: NodeJS.Timeout | undefined;

  constructor(descriptor: number) {
    this.#descriptor = descriptor;
    const onread = { buffer: scratch, callback: (bytes: number) => this.#receive(bytes) };
    const options = { fd: descriptor, writable: false, onread };
    this.#socket = new Socket(options as SocketConstructorOpts).on("error", () => {}).resume();
    this.ended = new Promise((resolve) => this.#socket.once("close", resolve));
  }

  listen(onData: (data: Buffer) => void): void {
    this.#onData = onData;
  }

  setPaused(paused: boolean): void {
    if (!this.#onData) return;
    this.#isPaused = paused;
    this.#flow();
  }

  /**
   * Delivers what the pipe holds now, and discards all that comes later: a background process
   * that still writes to it must neither block nor die of SIGPIPE.
   */
  finish(): void {
    try {
      for (let total = 0; total < pipeCapacityBytes && !this.#socket.destroyed; ) {
        const bytes = readSync(this.#descriptor, scratch);
        if (bytes === 0) break;
        this.#deliver(bytes);
        total += bytes;
      }
    } catch {
      // EAGAIN: the pipe is empty.
    }
    this.#onData = undefined;
    this.#isPaused = false;
    this.#flow();
  }

  #receive(bytes: number): void {
    if (bytes >= gathering.fromBytes && bytes < scratch.length) {
      this.#rest ??= setTimeout(() => {
        this.#rest = undefined;
        this.#flow();
      }, gathering.restMs);
      this.#flow();
    }
    this.#deliver(bytes);
  }

  #flow(): void {
    if (this.#isPaused || this.#rest) this.#socket.pause();
    else this.#socket.resume();
  }

  #deliver(bytes: number): void {
    this.#onData?.(Buffer.from(scratch.subarray(0, bytes)));
  }
}
