import { z } from "zod";
import { argument, command } from "./fields.ts";
import { execTimeoutMs, maxBodyBytes, maxExecTimeoutMs, maxFileBytes } from "./limits.ts";
import { operation } from "./operation.ts";
import { threadCall } from "./threads.ts";

const variableName = z
  .string()
  .regex(/^[A-Za-z_][A-Za-z0-9_]*$/, { error: "must be a name in letters, digits and _" });

const execInput = threadCall.extend({
  command: command.describe("Bash, run in /workspace with stdin closed"),
  timeoutMs: z
    .int()
    .min(1)
    .max(maxExecTimeoutMs)
    .default(execTimeoutMs)
    .describe("At this limit the command's processes die, and it exits with 124"),
  env: z.record(variableName, argument.max(32_000)).optional().describe("More variables"),
  execId: z.string().min(1).max(256).optional().describe("The same id never runs twice"),
});

const outcome = z.object({
  exitCode: z.int(),
  timedOut: z.boolean(),
  limit: z
    .enum(["memory", "processes", "disk", "host-disk"])
    .optional()
    .describe("The sandbox's limit at which it was killed"),
});

export const exec = operation({
  method: "POST",
  path: "/exec",
  scope: "operator",
  summary: "Run a command in a thread's workspace",
  reply: "slow",
  failsWith: { stdout: "", stderr: "", exitCode: 127, truncated: false },
  input: execInput,
  output: outcome.extend({ stdout: z.string(), stderr: z.string(), truncated: z.boolean() }),
});

export const execStream = operation({
  method: "POST",
  path: "/exec/stream",
  scope: "operator",
  summary: "Run a command in a thread's workspace, and stream its output",
  reply: "stream",
  input: execInput,
  output: z.discriminatedUnion("type", [
    z.object({ type: z.enum(["stdout", "stderr"]), data: z.base64() }),
    z
      .object({ type: z.literal("gap"), stream: z.enum(["stdout", "stderr"]), bytes: z.int() })
      .describe("Output that is no longer kept, for a caller who joins late"),
    outcome.extend({ type: z.literal("exit") }),
  ]),
});

export const kill = operation({
  method: "POST",
  path: "/exec/kill",
  scope: "operator",
  summary: "End every process of a command",
  reply: "json",
  input: threadCall.extend({ execId: execInput.shape.execId.unwrap() }),
  output: z.object({ ok: z.literal(true) }),
});

const fileCall = threadCall.extend({
  path: argument.min(1).max(4096).describe("A path in the workspace"),
  encoding: z.enum(["utf8", "base64"]).default("utf8").describe("How the content is written"),
});

export const read = operation({
  method: "POST",
  path: "/read",
  scope: "operator",
  summary: "Read a file, up to its first 512 KB",
  reply: "json",
  input: fileCall,
  output: z.object({
    content: z.string(),
    truncated: z.boolean(),
    lossy: z.literal(true).optional().describe("The file is not UTF-8. Read it as base64"),
  }),
});

/** JSON spends up to six bytes on one byte of content, as in `\u0000`. */
const escapedFileBytes = 6 * maxFileBytes;

/** Wrapped or not, padded or not. Node would skip anything else, and write a wrong file. */
function isBase64(text: string): boolean {
  const digits = text.replace(/[\r\n]/g, "").replace(/==?$/, "");
  return digits.length % 4 !== 1 && !/[^\w+/-]/.test(digits);
}

export const write = operation({
  method: "POST",
  path: "/write",
  scope: "operator",
  summary: "Write a file of up to 512 KB, making its folders and keeping its mode",
  reply: "json",
  maxBodyBytes: maxBodyBytes + escapedFileBytes,
  input: fileCall
    .extend({ content: z.string() })
    .refine(({ encoding, content }) => encoding === "utf8" || isBase64(content), {
      path: ["content"],
      error: "must be base64, since `encoding` says so",
    }),
  output: z.object({ ok: z.literal(true), bytes: z.int() }),
});
