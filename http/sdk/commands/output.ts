import { HeadAndTail } from "../../../workers/runner/head-and-tail.ts";
import { maxOutputCharacters } from "../../contract/limits.ts";
import type { Output } from "../../contract/operations.ts";
import type { OnNotice } from "../notice.ts";

type WireEvent = Output<"logs">;
type Piece = Extract<WireEvent, { data: string }>;

/** What a command did, in order. Its output is bytes, exactly as it wrote them. */
export type CommandEvent = Exclude<WireEvent, Piece> | (Omit<Piece, "data"> & { data: Uint8Array });

/** How many bytes of each stream to leave out. */
export interface Offsets {
  stdout?: number;
  stderr?: number;
}

/** They get text, never half a character. Output waits for a promise that they return. */
export interface OutputHandlers {
  onStdout?(text: string): unknown;
  onStderr?(text: string): unknown;
}

export interface Transcript {
  /** Up to 100,000 characters, from its head and its tail. The handlers get all of it. */
  stdout: string;
  stderr: string;
  truncated: boolean;
}

export type Exit = Omit<Extract<WireEvent, { type: "exit" }>, "type">;
export type ExecResult = Transcript & Exit;

/** How far a command's events have been read, over any number of connections. */
export class Cursor {
  readonly from: Required<Offsets>;
  hasStarted = false;

  constructor({ stdout = 0, stderr = 0 }: Offsets = {}) {
    this.from = { stdout, stderr };
  }

  async *read(events: AsyncIterable<WireEvent>): AsyncGenerator<CommandEvent> {
    for await (const event of events) {
      if (event.type === "started") {
        if (this.hasStarted) continue;
        this.hasStarted = true;
      }
      if ("offset" in event) {
        this.from[event.type === "gap" ? event.stream : event.type] = event.offset;
      }
      yield "data" in event ? { ...event, data: Buffer.from(event.data, "base64") } : event;
    }
  }
}

/** Reads events to their end. It has the exit, unless the command still runs. */
export async function collect(
  events: AsyncIterable<CommandEvent>,
  { onStdout, onStderr }: OutputHandlers = {},
  notify?: OnNotice,
): Promise<Transcript & Partial<Exit>> {
  const handlers = { stdout: onStdout, stderr: onStderr };
  const kept = {
    stdout: new HeadAndTail(maxOutputCharacters),
    stderr: new HeadAndTail(maxOutputCharacters),
  };
  let exit: Exit | undefined;
  for await (const event of events) {
    if ("data" in event) {
      const text = kept[event.type].push(event.data);
      if (text) await handlers[event.type]?.(text);
    } else if (event.type === "gap") {
      kept[event.stream].skip();
      const message = `${event.bytes} bytes of ${event.stream} are no longer kept, and are left out.`;
      if (handlers[event.stream]) notify?.({ type: "output-missing", message });
    } else if (event.type === "exit") {
      const { type: _, ...outcome } = event;
      exit = outcome;
    }
  }
  const [stdout, stderr] = [kept.stdout.end(), kept.stderr.end()];
  const truncated = stdout.truncated || stderr.truncated;
  return { ...exit, stdout: stdout.text, stderr: stderr.text, truncated };
}
