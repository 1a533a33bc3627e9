import { Socket } from "node:net";
import { PassThrough } from "node:stream";
import { BerthError } from "../../actors/error.ts";
import { notRunning, type StdinWrite, type TerminalSize } from "./command-wire.ts";

/** Input that the command has yet to read. Past this, writes wait. */
const heldBytes = 256 * 1024;

const mostWaitingWrites = 16;

/** What ends a terminal's input: Ctrl-D. */
const endOfInput = Buffer.of(4);

const refused = (problem: string): BerthError => new BerthError("stdin-refused", problem);

/** One command's input. A terminal's goes to its relay, as the records that `terminal.ts` reads. */
export class Stdin {
  /** How many bytes it has taken. */
  offset = 0;
  readonly #held = new PassThrough({ highWaterMark: heldBytes / 2 });
  readonly #isTerminal: boolean;
  readonly #waiting = new Set<() => void>();
  #pipe: Socket | undefined;
  #isEnded = false;

  /** With `whole`, the input is complete. */
  constructor(isTerminal: boolean, whole?: string) {
    this.#isTerminal = isTerminal;
    const wakeAll = (): void => {
      for (const wake of this.#waiting) wake();
    };
    this.#held.on("drain", wakeAll).on("close", wakeAll);
    if (whole !== undefined) this.#take(Buffer.from(whole), true);
  }

  connect(descriptor: number): void {
    const pipe = new Socket({ fd: descriptor, readable: false, writable: true });
    this.#pipe = pipe.on("error", () => {}).once("finish", () => pipe.destroy());
    this.#held.pipe(pipe);
  }

  /** Takes the bytes that it does not have yet, when there is room. Answers the new offset. */
  async write({ data, offset, end = false }: StdinWrite, caller: Socket): Promise<number> {
    const bytes = Buffer.from(data, "base64");
    const unseen = (): Buffer => bytes.subarray(this.offset - (offset ?? this.offset));
    if (offset !== undefined && offset > this.offset) {
      throw refused(`The input has ${this.offset} bytes so far. Write on from that offset.`);
    }
    while (unseen().length > 0 && this.#held.writableNeedDrain && !caller.destroyed) {
      await this.#room(caller);
    }
    if (this.#isEnded && unseen().length > 0) throw refused("The input has already been ended.");
    if (this.#isEnded || caller.destroyed) return this.offset;
    if (this.#held.destroyed) throw notRunning();
    this.#take(unseen(), end);
    return this.offset;
  }

  resize({ rows, columns }: TerminalSize): void {
    if (!this.#isTerminal) throw refused("The command has no terminal. Start it with `terminal`.");
    if (this.#held.writableLength > 4 * heldBytes) throw refused("The terminal reads no input.");
    this.#send("r", Buffer.from(Uint16Array.of(rows, columns, 0, 0).buffer));
  }

  close(): void {
    this.#held.destroy();
    this.#pipe?.destroy();
  }

  #take(bytes: Buffer, isLast: boolean): void {
    this.offset += bytes.length;
    this.#isEnded = isLast;
    if (this.#isTerminal) this.#send("d", isLast ? Buffer.concat([bytes, endOfInput]) : bytes);
    else if (isLast) this.#held.end(bytes);
    else this.#held.write(bytes);
  }

  #send(kind: "d" | "r", payload: Buffer): void {
    const header = Buffer.alloc(5, kind);
    header.writeUInt32BE(payload.length, 1);
    this.#held.write(Buffer.concat([header, payload]));
  }

  #room(caller: Socket): Promise<void> {
    if (this.#waiting.size >= mostWaitingWrites) {
      throw refused("Too many writes wait for the command to read. Send one at a time.");
    }
    return new Promise((resolve) => {
      const wake = (): void => {
        this.#waiting.delete(wake);
        caller.off("close", wake);
        resolve();
      };
      this.#waiting.add(wake);
      caller.once("close", wake);
    });
  }
}
