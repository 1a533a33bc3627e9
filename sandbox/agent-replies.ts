import type { Socket } from "node:net";
import { z } from "zod";
import { BerthError } from "../actors/error.ts";
import { listedCommandCharacters } from "./guest/command-wire.ts";
import { fileErrorCodes } from "./guest/files/calls.ts";
import { type Frame, limitNames, type Reply, readFrames } from "./guest/wire.ts";

const count = z.number().int().nonnegative();
const limit = z.enum(limitNames).optional();

/** A guest chooses among these codes only, so it cannot pose as another part of Berth. */
const guestErrorCode = z
  .enum(["port-closed", ...fileErrorCodes, "not-running", "stdin-refused"])
  .or(z.string().transform(() => "sandbox-failed"));

/** Cut, and not refused: that of a failed system call may hold two whole paths. */
const message = z.string().transform((text) => text.slice(0, 4096));

const processInfo = z.object({
  name: z.string().max(256),
  command: z.string().max(listedCommandCharacters),
  state: z.enum(["running", "lingering", "exited"]),
  background: z.boolean(),
  terminal: z.boolean(),
  startedAt: count.max(Date.UTC(9999, 0)),
  exitCode: count.max(255).optional(),
  written: z.object({ stdout: count, stderr: count }),
  stdinOffset: count,
});

const replySchema: z.ZodType<Reply> = z.discriminatedUnion("type", [
  z.object({ type: z.literal("accepted") }),
  z.object({ type: z.literal("done"), count }),
  z.object({ type: z.literal("running") }),
  z.object({ type: z.literal("processes"), processes: z.array(processInfo) }),
  z.object({ type: z.literal("gap"), stream: z.enum(["stdout", "stderr"]), bytes: count }),
  z.object({
    type: z.literal("exit"),
    exitCode: count.max(255),
    timedOut: z.boolean(),
    limit,
    backgroundLimit: limit,
    stderrBytes: count,
  }),
  z.object({ type: z.literal("error"), code: guestErrorCode, message }),
]);

export type Answer =
  Exclude<Reply, { type: "error" }> | { type: Exclude<Frame["kind"], "message">; data: Buffer };

/**
 * What the agent says on one connection, checked. An error that it reports is thrown. A broken
 * connection or a malformed reply ends the answers early, and each call knows what that means.
 */
export async function* readAnswers(socket: Socket): AsyncGenerator<Answer, void> {
  try {
    for await (const { kind, payload } of readFrames(socket)) {
      if (kind !== "message") {
        yield { type: kind, data: payload };
        continue;
      }
      const reply = replySchema.parse(JSON.parse(payload.toString()));
      if (reply.type === "error") throw new BerthError(reply.code, reply.message);
      yield reply;
    }
  } catch (error) {
    if (error instanceof BerthError) throw error;
  }
}
