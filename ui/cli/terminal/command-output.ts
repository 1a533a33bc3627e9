import type { Output } from "../../../http/client.ts";
import type { CommandEvent, Exit } from "../../../http/sdk/commands/output.ts";
import { note } from "./output.ts";

/** Passes on a command's output as it is. Waiting for it lets a slow reader slow the stream. */
export async function showOutput(
  event: Extract<Output<"opStream"> | CommandEvent, { type: "stdout" | "stderr" | "gap" }>,
): Promise<void> {
  if (event.type === "gap")
    note(`berth: ${event.bytes} bytes of ${event.stream} are missing here.`);
  else await new Promise((written) => process[event.type].write(event.data, "base64", written));
}

/** Shows a command's output, and answers how it ended, if it did. */
export async function showEvents(events: AsyncIterable<CommandEvent>): Promise<Exit | undefined> {
  let outcome: Exit | undefined;
  for await (const event of events) {
    if (event.type === "exit") outcome = event;
    else if ("offset" in event) await showOutput(event);
  }
  return outcome;
}
