import type { Command, CommandEvent } from "./contract.ts";
import type { Offsets, ProcessInfo, StdinWrite, TerminalSize } from "./guest/command-wire.ts";

export { notRunning } from "./guest/command-wire.ts";
export type { Offsets, ProcessInfo };

/** `started` comes first. `running` ends a glance at a command that goes on. */
export type ProcessEvent = CommandEvent | { type: "started" } | { type: "running" };

export interface Listening {
  /** The output before this place is left out. */
  from?: Offsets;
  /** Takes the output so far, and waits for no more. */
  isGlance?: boolean;
  signal?: AbortSignal;
}

/** What can be done with a command besides waiting for it. */
export interface Processes {
  /** Like `exec`. Given only an id it starts nothing, and throws `unknown-exec` for a new one. */
  events(command: Command | string, listening?: Listening): AsyncIterable<ProcessEvent>;
  /** The named commands that run or have left processes, and the latest background ones to end. */
  list(): Promise<ProcessInfo[]>;
  /** Signals every process of a command, and answers whether it had any. SIGKILL awaits their end. */
  signal(execId: string, signal: NodeJS.Signals): Promise<boolean>;
  /** Waits while the command has much to read. Answers how much input it has had. */
  write(execId: string, write: StdinWrite, signal?: AbortSignal): Promise<number>;
  resize(execId: string, size: TerminalSize): Promise<void>;
  /** Kills the named commands and what they have left, and answers how many there were. */
  halt(): Promise<number>;
}
