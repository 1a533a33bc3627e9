/** The part of `wire.ts` that is about commands. */
import { BerthError } from "../../actors/error.ts";

export type StreamName = "stdout" | "stderr";

/** A place in a command's output: how many bytes of each stream come before it. */
export type Offsets = Record<StreamName, number>;

export interface TerminalSize {
  columns: number;
  rows: number;
}

export interface Bounds {
  processes: number;
  isOverDisk: boolean;
}

export interface Launch {
  bounds: Bounds;
  command: string;
  timeoutMs?: number;
  env: Readonly<Record<string, string>>;
  /** The whole of its input, or `true` to keep stdin open for writes. */
  stdin?: string | boolean;
  terminal?: TerminalSize;
  isBackground?: boolean;
  /** What its caller knows it by. Berth's own commands have none, and are not listed. */
  name?: string;
}

export interface StdinWrite {
  /** Base64. */
  data: string;
  /** Where in the input these bytes belong. At its end by default. */
  offset?: number;
  end?: boolean;
}

export const listedCommandCharacters = 1000;

export interface ProcessInfo {
  name: string;
  command: string;
  /** `lingering`: the command has exited, and processes that it started live on. */
  state: "running" | "lingering" | "exited";
  background: boolean;
  terminal: boolean;
  startedAt: number;
  exitCode?: number;
  /** How much it has written, and how much input it has been given. */
  written: Offsets;
  stdinOffset: number;
}

export type CommandRequest =
  /** Without `launch`, only joins a command that the agent knows. `isGlance` waits for nothing. */
  | { op: "exec"; id: string; launch?: Launch; from?: Offsets; isGlance?: boolean }
  /** Counts the commands that it reached: one or none. */
  | { op: "signal"; id: string; signal: NodeJS.Signals }
  /** Counts the bytes of input so far. */
  | ({ op: "stdin"; id: string } & StdinWrite)
  | ({ op: "resize"; id: string } & TerminalSize)
  | { op: "processes" }
  /** Kills and counts the callers' commands, with all that they left behind. */
  | { op: "halt" }
  /** Counts the commands that are not in the background. */
  | { op: "running" }
  /** Counts to zero if no command runs, and none that ended has left a process. */
  | { op: "active" };

export type CommandReply =
  /** Ends a glance at a command that has not ended. */
  { type: "running" } | { type: "processes"; processes: ProcessInfo[] };

export function notRunning(): BerthError {
  return new BerthError("not-running", "No command of that execId is running in this workspace.");
}
