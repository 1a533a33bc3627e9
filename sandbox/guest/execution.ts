import type { Socket } from "node:net";
import { saveResult } from "./journal.ts";
import { enforceProcessLimit, setProcessLimit, takeBackgroundLimit } from "./limit-guard.ts";
import type { OutputPipe } from "./output-pipe.ts";
import type { Shell } from "./shell.ts";
import { returnShell, takeShell } from "./shell-pool.ts";
import { Transcript } from "./transcript.ts";
import {
  encodeFrame,
  encodeMessage,
  killedExitCode,
  type Launch,
  type StreamName,
} from "./wire.ts";

/** What `timeout` exits with. */
const timedOutExitCode = 124;

/** One running command, and whoever listens to it. */
export class Execution {
  /** Resolves when the result is in the journal and on its way to the listeners. */
  readonly finished: Promise<void>;
  readonly #started: Promise<{ shell: Shell; exitCode: Promise<number> }>;
  readonly #transcript = new Transcript();
  readonly #listeners = new Set<Socket>();
  #pipes: OutputPipe[] = [];
  #hasExited = false;
  /** Its own status may then be a hang-up's, which stopped processes get when a neighbour dies. */
  #wasKilled = false;

  constructor(id: string, launch: Launch) {
    setProcessLimit(launch.bounds.processes);
    this.#started = this.#start(launch);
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
    const { shell } = await this.#started;
    // After the exit, the group may be another command's.
    if (!this.#hasExited) {
      this.#wasKilled = true;
      void shell.group.kill();
    }
    await this.finished;
  }

  /** A waiting shell is the commands' user's own, so `pkill bash` may have taken it. */
  async #start(launch: Launch): Promise<{ shell: Shell; exitCode: Promise<number> }> {
    for (;;) {
      const shell = await takeShell();
      const { stdout, stderr } = shell.pipes;
      this.#pipes = [stdout, stderr];
      stdout.listen((data) => this.#publish("stdout", data));
      stderr.listen((data) => this.#publish("stderr", data));
      const started = await shell.start(launch);
      if (!started) continue;
      shell.group.hasCommand = true;
      return { shell, ...started };
    }
  }

  async #supervise(id: string, timeoutMs: number): Promise<void> {
    const { shell, exitCode: exited } = await this.#started;
    let timedOut = false;
    const limit = setTimeout(() => {
      timedOut = true;
      this.kill();
    }, timeoutMs);
    const exitCode = await exited;
    this.#hasExited = true;
    clearTimeout(limit);
    const { group } = shell;
    // A command that gave up on a failed fork has left the processes that it did get.
    if (exitCode !== 0) await enforceProcessLimit();
    await group.killing;
    const isReusable = await shell.finish();
    group.hasCommand = false;
    this.#pipes = [];

    const wasKilled = this.#wasKilled || group.limit !== undefined;
    const exit = encodeMessage({
      type: "exit",
      exitCode: timedOut ? timedOutExitCode : wasKilled ? killedExitCode : exitCode,
      timedOut,
      limit: group.limit,
      backgroundLimit: takeBackgroundLimit(),
    });
    try {
      saveResult(id, [...this.#transcript.frames(), exit]);
    } catch (error) {
      // A full disk costs a later replay, and must not cost the listeners their result too.
      console.error(error);
    }
    for (const listener of this.#listeners) listener.end(exit);
    if (isReusable) returnShell(shell);
  }

  #publish(stream: StreamName, data: Buffer): void {
    this.#transcript.append(stream, data);
    if (this.#listeners.size === 0) return;
    const frame = encodeFrame(stream, data);
    for (const listener of this.#listeners) listener.write(frame);
    this.#pace();
  }

  #pace(): void {
    const isCongested = [...this.#listeners].some((listener) => listener.writableNeedDrain);
    for (const pipe of this.#pipes) pipe.setPaused(isCongested);
  }
}
