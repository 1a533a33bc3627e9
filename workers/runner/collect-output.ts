import { BerthError } from "../../actors/error.ts";
import type { LimitName } from "../../sandbox/contract.ts";
import type { ProcessEvent } from "../../sandbox/processes.ts";
import { HeadAndTail } from "./head-and-tail.ts";

export interface CommandResult {
  stdout: string;
  stderr: string;
  exitCode: number;
  timedOut: boolean;
  limit?: LimitName;
  truncated: boolean;
}

/** Waits for a command to end, keeping `limit` characters of each stream. */
export async function collectOutput(
  events: AsyncIterable<ProcessEvent>,
  limit: number,
  onText?: (text: string) => void,
): Promise<CommandResult> {
  const streams = { stdout: new HeadAndTail(limit), stderr: new HeadAndTail(limit) };
  for await (const event of events) {
    if (event.type === "gap") {
      streams[event.stream].skip();
    } else if (event.type === "exit") {
      const [stdout, stderr] = [streams.stdout.end(), streams.stderr.end()];
      return {
        stdout: stdout.text,
        stderr: stderr.text,
        exitCode: event.exitCode,
        timedOut: event.timedOut,
        ...(event.limit && { limit: event.limit }),
        truncated: stdout.truncated || stderr.truncated,
      };
    } else if ("data" in event) {
      const text = streams[event.type].push(event.data);
      onText?.(text);
    }
  }
  throw new BerthError("exec-lost", "The command's output ended before the command did.");
}
