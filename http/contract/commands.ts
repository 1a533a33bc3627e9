import { z } from "zod";
import { argument, command } from "./fields.ts";
import { execTimeoutMs, maxExecTimeoutMs } from "./limits.ts";
import { operation } from "./operation.ts";
import { threadCall } from "./threads.ts";

/** The most that one `/exec/stdin` carries. As base64 it fits a body. */
export const maxStdinBytes = 256 * 1024;

/** The longest that a timer can wait, in whole days. */
const maxBackgroundMs = 24 * 24 * 60 * 60_000;

const variableName = z
  .string()
  .max(256)
  .regex(/^[A-Za-z_][A-Za-z0-9_]*$/, { error: "must be a name in letters, digits and _" });

/** Git would drop these characters without a word. */
const identityPart = z
  .string()
  .trim()
  .regex(/^[^<>\p{Cc}]{1,256}$/u, { error: "must be 1 to 256 characters, without < > or breaks" });

export const identity = z.object({ name: identityPart, email: identityPart });

const execId = z.string().min(1).max(256);
const commandCall = threadCall.extend({ execId: execId.describe("The command") });

const cells = z.int().min(1).max(10_000);
const terminalSize = z.object({ columns: cells, rows: cells });

const byteCount = z.int().min(0);
const offsets = z.object({ stdout: byteCount.default(0), stderr: byteCount.default(0) });
const from = offsets.optional().describe("Leave out this many bytes of each stream");

const timeLimit = "At this limit the command's processes die, and it exits with 124";

const execInput = threadCall.extend({
  command: command.describe("Bash, run in /workspace"),
  timeoutMs: z.int().min(1).max(maxExecTimeoutMs).default(execTimeoutMs).describe(timeLimit),
  env: z.record(variableName, argument.max(32_000)).optional().describe("More variables"),
  execId: execId.optional().describe("The same id never runs twice"),
  stdin: z
    .union([z.string(), z.boolean()])
    .optional()
    .describe("Its whole input, or true to keep stdin open for /exec/stdin. Closed by default"),
  terminal: terminalSize.optional().describe("Run it on a terminal, whose screen is its stdout"),
  author: identity.optional().describe("Who its commits are by"),
  committer: identity.optional().describe("Who commits them. The author by default"),
});

const outcome = z.object({
  exitCode: z.int(),
  timedOut: z.boolean(),
  limit: z
    .enum(["memory", "processes", "disk", "host-disk"])
    .optional()
    .describe("The sandbox's limit at which it was killed"),
});

const stream = z.enum(["stdout", "stderr"]);
const offset = z.int().describe("The bytes of this stream up to the event's end, for `from`");

const events = [
  z.object({ type: z.literal("started"), execId: z.string() }),
  z.object({ type: stream, data: z.base64(), offset }),
  z
    .object({ type: z.literal("gap"), stream, bytes: z.int(), offset })
    .describe("Output that is no longer kept, for a caller who joins late"),
  outcome.extend({ type: z.literal("exit") }),
] as const;

const exec = operation({
  method: "POST",
  path: "/exec",
  scope: "operator",
  summary: "Run a command in a thread's workspace",
  reply: "slow",
  failsWith: { stdout: "", stderr: "", exitCode: 127, truncated: false },
  input: execInput,
  output: outcome.extend({ stdout: z.string(), stderr: z.string(), truncated: z.boolean() }),
});

const execStream = operation({
  method: "POST",
  path: "/exec/stream",
  scope: "operator",
  summary: "Run a command in a thread's workspace, and stream its output",
  reply: "stream",
  input: execInput.extend({ from }),
  output: z.discriminatedUnion("type", events),
});

const start = operation({
  method: "POST",
  path: "/exec/start",
  scope: "operator",
  summary: "Start a command in the background, where it holds no slot",
  reply: "slow",
  input: execInput.extend({
    timeoutMs: z.int().min(1).max(maxBackgroundMs).optional().describe(timeLimit),
  }),
  output: z.object({ execId: z.string() }),
});

const logs = operation({
  method: "POST",
  path: "/exec/logs",
  scope: "operator",
  summary: "Stream the output of a command that was started before",
  reply: "stream",
  input: commandCall.extend({
    from,
    follow: z.boolean().optional().describe("Go on until the command ends"),
  }),
  output: z.discriminatedUnion("type", [
    ...events,
    z.object({ type: z.literal("running") }).describe("Without `follow`: that was all so far"),
  ]),
});

const stdin = operation({
  method: "POST",
  path: "/exec/stdin",
  scope: "operator",
  summary: "Write to a command's stdin, or type on its terminal",
  reply: "slow",
  input: commandCall.extend({
    data: z
      .base64()
      .max(4 * Math.ceil(maxStdinBytes / 3), { error: "must be at most 256 KiB. Send it in parts" })
      .default(""),
    offset: byteCount.optional().describe("The bytes before these. With it, a repeat is harmless"),
    end: z.boolean().optional().describe("The input ends after these bytes"),
  }),
  output: z.object({ offset: z.int().describe("The bytes of input so far") }),
});

const resize = operation({
  method: "POST",
  path: "/exec/resize",
  scope: "operator",
  summary: "Change the size of a command's terminal",
  reply: "json",
  input: commandCall.extend(terminalSize.shape),
  output: z.object({ ok: z.literal(true) }),
});

const signals = ["KILL", "TERM", "INT", "HUP", "QUIT", "USR1", "USR2", "STOP", "CONT"] as const;

const kill = operation({
  method: "POST",
  path: "/exec/kill",
  scope: "operator",
  summary: "End every process of a command, or signal them",
  reply: "json",
  input: commandCall.extend({
    signal: z
      .enum(signals.map((name) => `SIG${name}` as const))
      .default("SIGKILL")
      .describe("The signal"),
  }),
  output: z.object({ ok: z.literal(true), found: z.boolean().describe("It had a process") }),
});

const processes = operation({
  method: "POST",
  path: "/exec/list",
  scope: "operator",
  summary: "List a thread's running commands, and its latest background ones",
  reply: "json",
  input: threadCall,
  output: z.object({
    processes: z.array(
      z.object({
        execId: z.string(),
        command: z.string().describe("Its first 1,000 characters"),
        state: z
          .enum(["running", "lingering", "exited"])
          .describe("`lingering`: it has exited, and processes that it started live on"),
        background: z.boolean(),
        terminal: z.boolean(),
        startedAt: z.iso.datetime(),
        exitCode: z.int().optional(),
        written: offsets.describe("The bytes of output so far"),
        stdinOffset: z.int().describe("The bytes of input so far"),
      }),
    ),
  }),
});

const hardStop = operation({
  method: "POST",
  path: "/hard-stop",
  scope: "operator",
  summary: "Kill every process in a thread's workspace, and keep its files",
  reply: "slow",
  input: threadCall,
  output: z.object({ killed: z.int().describe("How many commands still had a process") }),
});

export const commandOperations = {
  exec,
  execStream,
  start,
  logs,
  stdin,
  resize,
  kill,
  processes,
  hardStop,
};
