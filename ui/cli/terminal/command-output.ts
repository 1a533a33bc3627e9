import type { Output } from "../../../http/client.ts";
import { note } from "./output.ts";

/** Passes on a command's output as it is. Waiting for it lets a slow reader slow the stream. */
export async function showOutput(
  event: Extract<Output<"opStream">, { type: "stdout" | "stderr" | "gap" }>,
): Promise<void> {
  if (event.type === "gap")
    note(`berth: ${event.bytes} bytes of ${event.stream} are missing here.`);
  else await new Promise((written) => process[event.type].write(event.data, "base64", written));
}
