import { closeSync, constants, ftruncateSync, openSync, unlinkSync, writeSync } from "node:fs";
import type { Socket } from "node:net";
import { commandScript } from "./command-script.ts";
import type { Launch, StreamName } from "./command-wire.ts";
import { guestPaths } from "./layout.ts";
import { OutputPipe } from "./output-pipe.ts";
import type { ProcessGroup } from "./process-group.ts";
import { killedExitCode } from "./wire.ts";

/** How long output may trail a command's exit, as that of `> >(tee log)` does. */
const trailingOutputMs = 100;

/** A shell that takes this long to pick up a command has been stopped by a signal. */
const startLimitMs = 10_000;

/** The commands whose shell was killed under them, by pid. The launcher reports their exits. */
const orphans = new Map<number, (exitCode: number) => void>();

export function reportExit(pid: number, exitCode: number): void {
  orphans.get(pid)?.(exitCode);
}

/**
 * A resident bash of the commands' user, with pipes and a process group of its own. It runs one
 * command at a time, each in a fresh copy of itself that it has forked beforehand.
 * `shell-scripts.ts` is the other end of the conversation.
 */
export class Shell {
  readonly group: ProcessGroup;
  readonly pipes: Readonly<Record<StreamName, OutputPipe>>;
  readonly #pid: number;
  readonly #socket: Socket;
  readonly #script: number;
  #commandPid = 0;
  #isRetired = false;
  #hasTakenInput = false;
  #onStart: (hasStarted: boolean) => void = () => {};
  #onExit: (exitCode: number) => void = () => {};

  constructor(pid: number, group: ProcessGroup, socket: Socket) {
    const pipe = (name: StreamName): OutputPipe =>
      new OutputPipe(takeFile(`${pid}.${name}`, constants.O_RDONLY | constants.O_NONBLOCK));
    this.#pid = pid;
    this.#socket = socket;
    this.#script = takeFile(`${pid}.script`, constants.O_WRONLY);
    this.group = group;
    this.pipes = { stdout: pipe("stdout"), stderr: pipe("stderr") };
    socket.once("close", () => this.#lose());
  }

  /** Handles one line from the shell. */
  hear(word: string, number: number): void {
    if (word === "started") {
      this.#commandPid = number;
      orphans.set(number, this.#onExit);
    }
    this.#onStart(word === "started");
    if (word !== "exited") return;
    if (this.#commandPid) this.#onExit(number);
    else this.#socket.destroy();
  }

  /** Answers undefined if the shell died before it had the command, which then never ran. */
  async start(launch: Launch): Promise<{ exitCode: Promise<number> } | undefined> {
    if (this.#socket.destroyed) return undefined;
    const exitCode = new Promise<number>((resolve) => {
      this.#onExit = resolve;
    });
    writeSync(this.#script, commandScript(launch), 0);
    this.#socket.write("\n");
    const limit = setTimeout(() => this.group.kill(), startLimitMs);
    const hasStarted = await new Promise<boolean>((resolve) => {
      this.#onStart = resolve;
    });
    clearTimeout(limit);
    return hasStarted ? { exitCode } : undefined;
  }

  /** A descriptor that writes to the next command's stdin. A shell that has died has none. */
  openStdin(): number | undefined {
    // What its command leaves unread must not reach another.
    this.#hasTakenInput = true;
    try {
      return openSync(`/proc/${this.#pid}/fd/5`, constants.O_WRONLY | constants.O_NONBLOCK);
    } catch {
      return undefined;
    }
  }

  /** Signals every process of its command, as a terminal signals a job. */
  signal(name: NodeJS.Signals): void {
    this.group.signal(name, this.#pid);
  }

  /** Whether the command that has exited has left a process. */
  hasLeftovers(): boolean {
    return this.group.members().some((pid) => pid !== this.#pid);
  }

  /** Delivers the last of a command's output, and answers whether the shell can run another. */
  async finish(): Promise<boolean> {
    const pipes = Object.values(this.pipes);
    const isSpoilt = this.#socket.destroyed || this.#hasTakenInput;
    const isReusable = !isSpoilt && this.group.members().join() === `${this.#pid}`;
    if (!isReusable) {
      this.retire();
      const patience = new Promise((resolve) => setTimeout(resolve, trailingOutputMs));
      await Promise.race([patience, Promise.all(pipes.map((pipe) => pipe.ended))]);
    }
    for (const pipe of pipes) pipe.finish();
    orphans.delete(this.#commandPid);
    this.#commandPid = 0;
    return isReusable;
  }

  /** Has the next copy forked. The last command's environment is not left for it to read. */
  rearm(): void {
    if (this.#isRetired) return;
    ftruncateSync(this.#script);
    this.#socket.write("\n");
  }

  /** The shell exits, and leaves its pipes and group to whatever its last command left running. */
  retire(): void {
    if (this.#isRetired) return;
    this.#isRetired = true;
    this.#socket.destroy();
    closeSync(this.#script);
    this.group.release();
  }

  #lose(): void {
    this.#onStart(false);
    if (!this.#commandPid) {
      this.retire();
    } else if (!this.group.members().includes(this.#commandPid)) {
      // Unless the launcher reports otherwise, the command was killed with its shell.
      setTimeout(this.#onExit, trailingOutputMs, killedExitCode);
    }
  }
}

function takeFile(name: string, flags: number): number {
  const path = `${guestPaths.shells}/${name}`;
  const descriptor = openSync(path, flags);
  unlinkSync(path);
  return descriptor;
}
