import type { Socket } from "node:net";
import type { Offsets, StreamName } from "./command-wire.ts";
import { Transcript } from "./transcript.ts";
import { encodeFrame, encodeMessage } from "./wire.ts";

interface Listener {
  socket: Socket;
  /** How far it has been sent the output. */
  at: Offsets;
  /** Output has passed it by, which it gets from the transcript when it has room. */
  isBehind: boolean;
}

/** How long one listener may keep another waiting. It may be a dead connection that was resumed. */
const patienceMs = 30_000;

/** A command's output, and whoever listens to it. */
export class Audience {
  readonly transcript = new Transcript();
  readonly #listeners = new Set<Listener>();
  readonly #holdBack: ((isCongested: boolean) => void) | undefined;
  #patience: NodeJS.Timeout | undefined;

  /** With `holdBack`, the slowest listener sets the command's pace. Without, it misses output. */
  constructor(holdBack?: (isCongested: boolean) => void) {
    this.#holdBack = holdBack;
  }

  /** Replays the output from a place on, then follows it. */
  join(socket: Socket, from?: Offsets): void {
    const listener = { socket, at: { stdout: 0, stderr: 0, ...from }, isBehind: false };
    this.#listeners.add(listener);
    this.#catchUp(listener, encodeMessage({ type: "accepted" }));
    socket.on("drain", () => {
      if (listener.isBehind) this.#catchUp(listener);
      this.#pace();
    });
    socket.once("close", () => {
      this.#listeners.delete(listener);
      this.#pace();
    });
    this.#pace();
  }

  publish(stream: StreamName, data: Buffer): void {
    const start = this.transcript.written[stream];
    this.transcript.append(stream, data);
    for (const listener of this.#listeners) {
      const { socket, at } = listener;
      listener.isBehind ||= !this.#holdBack && socket.writableNeedDrain;
      const unheard = data.subarray(at[stream] - start);
      if (listener.isBehind || unheard.length === 0) continue;
      socket.write(encodeFrame(stream, unheard));
      at[stream] += unheard.length;
    }
    this.#pace();
  }

  dismiss(lastFrame: Buffer): void {
    for (const listener of this.#listeners) {
      if (listener.isBehind) this.#catchUp(listener);
      listener.socket.end(lastFrame);
    }
  }

  #catchUp(listener: Listener, ...opening: Buffer[]): void {
    const { socket, at } = listener;
    const { stdout, stderr } = this.transcript.written;
    socket.write(Buffer.concat([...opening, ...this.transcript.frames(at)]));
    listener.at = { stdout: Math.max(at.stdout, stdout), stderr: Math.max(at.stderr, stderr) };
    listener.isBehind = false;
  }

  #pace(): void {
    if (!this.#holdBack) return;
    const heeded = [...this.#listeners].filter(({ isBehind }) => !isBehind);
    const full = heeded.filter(({ socket }) => socket.writableNeedDrain);
    this.#holdBack(full.length > 0);
    if (full.length > 0 && full.length < heeded.length) {
      this.#patience ??= setTimeout(() => this.#leaveBehind(), patienceMs);
    } else {
      clearTimeout(this.#patience);
      this.#patience = undefined;
    }
  }

  #leaveBehind(): void {
    for (const each of this.#listeners) each.isBehind ||= each.socket.writableNeedDrain;
    this.#pace();
  }
}
