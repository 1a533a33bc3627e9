import { closeSync } from "node:fs";
import type { Socket } from "node:net";
import { saveResult } from "./journal.ts";
import { OutputPipe } from "./output-pipe.ts";
import { type Shell, takeShell } from "./shells.ts";
import { Transcript } from "./transcript.ts";
import { encodeFrame, encodeMessage, type Launch, type StreamName } from "./wire.ts";

/** How long output may trail the shell's exit, as that of `> >(tee log)` does. */
const trailingOutputMs = 100;

/** What `timeout` exits with. */
const timedOutExitCode = 124;

/** One running command, and whoever listens to it. */
export class Execution {
  /** Resolves when the result is in the journal and on its way to the listeners. */
  readonly finished: Promise<void>;
  readonly #shell: Promise<Shell>;
  readonly #transcript = new Transcript();
  readonly #listeners = new Set<Socket>();
  #pipes: OutputPipe[] = [];

  constructor(id: string, launch: Launch) {
    this.#shell = startInShell(launch);
    this.finished = this.#supervise(id, launch.timeoutMs);
  }

  /** Replays the output so far, then follows it. The slowest listener sets the command's pace. */
  join(listener: Socket): void {
    this.#listeners.add(listener);
    listener.write(
      Buffer.concat([encodeMessage({ type: "accepted" }), ...this.#transcript.frames()]),
    );
    listener.on("drain", () => this.#pace());
    listener.once("close", () => {
      this.#listeners.delete(listener);
      this.#pace();
    });
  }

  async kill(): Promise<void> {
    await (await this.#shell).group.kill();
  }

  async #supervise(id: string, timeoutMs: number): Promise<void> {
    const shell = await this.#shell;
    let killedAtLimit: Promise<void> | undefined;
    const limit = setTimeout(() => {
      killedAtLimit = this.kill();
    }, timeoutMs);
    this.#pipes = (["stdout", "stderr"] as const).map(
      (stream) => new OutputPipe(shell.pipes[stream], (data) => this.#publish(stream, data)),
    );

    const exitCode = await shell.exitCode;
    clearTimeout(limit);
    await killedAtLimit;
    await this.#finishOutput();

    const timedOut = killedAtLimit !== undefined;
    const exit = encodeMessage({
      type: "exit",
      exitCode: timedOut ? timedOutExitCode : exitCode,
      timedOut,
    });
    try {
      saveResult(id, Buffer.concat([...this.#transcript.frames(), exit]));
    } catch (error) {
      // A full disk costs a later replay, and must not cost the listeners their result too.
      console.error(error);
    }
    for (const listener of this.#listeners) listener.end(exit);
    shell.group.release();
  }

  async #finishOutput(): Promise<void> {
    await new Promise<void>((resolve) => {
      const patience = setTimeout(resolve, trailingOutputMs);
      Promise.all(this.#pipes.map((pipe) => pipe.ended)).then(() => {
        clearTimeout(patience);
        resolve();
      });
    });
    for (const pipe of this.#pipes.splice(0)) pipe.finish();
  }

  #publish(stream: StreamName, data: Buffer): void {
    this.#transcript.append(stream, data);
    if (this.#listeners.size === 0) return;
    const frame = encodeFrame(stream, data);
    for (const listener of this.#listeners) listener.write(frame);
    this.#pace();
  }

  #pace(): void {
    const congested = [...this.#listeners].some((listener) => listener.writableNeedDrain);
    for (const pipe of this.#pipes) pipe.setPaused(congested);
  }
}

/** A waiting shell is the commands' user's own, so `pkill bash` may have taken it. */
async function startInShell(launch: Launch): Promise<Shell> {
  for (;;) {
    const shell = await takeShell();
    if (await shell.run(launch)) return shell;
    for (const pipe of Object.values(shell.pipes)) closeSync(pipe);
    shell.group.release();
  }
}
