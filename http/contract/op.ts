import { z } from "zod";
import { ref, resource } from "./fields.ts";
import { maxExecTimeoutMs } from "./limits.ts";
import { operation } from "./operation.ts";
import { spans } from "./trace.ts";

const input = z.object({
  resource,
  op: z.enum(["test", "build", "status"]).describe("`status` runs nothing"),
  ref: ref.optional().describe("The branch, if not the default one"),
  timeoutMs: z
    .int()
    .min(1)
    .max(maxExecTimeoutMs)
    .default(maxExecTimeoutMs)
    .describe("The limit of each command. At it the command dies, and exits with 124"),
});

const verdict = z.object({
  ok: z.boolean().describe("False if the test or the build failed"),
  op: input.shape.op,
  resource: z.string(),
  ref: z.string().nullable(),
  sha: z.string().nullable().describe("Null only in the status of a repository without a snapshot"),
  summary: z.string(),
  stdout: z.string().describe("Of the last command that ran"),
  stderr: z.string(),
  exitCode: z.int(),
  truncated: z.boolean(),
  deps: z.enum(["none", "snapshot", "reconcile"]),
  reconciled: z.boolean(),
  durationMs: z.number(),
  trace: spans,
});

export const op = operation({
  method: "POST",
  path: "/op",
  scope: "operator",
  summary: "Test or build a branch in a disposable workspace",
  reply: "slow",
  input,
  output: verdict,
});

export const opStream = operation({
  method: "POST",
  path: "/op/stream",
  scope: "operator",
  summary: "Test or build a branch in a disposable workspace, and stream the output",
  reply: "stream",
  input,
  output: z.discriminatedUnion("type", [
    z.object({ type: z.literal("step"), step: z.enum(["build", "test"]), command: z.string() }),
    z.object({ type: z.enum(["stdout", "stderr"]), data: z.base64() }),
    z.object({ type: z.literal("gap"), stream: z.enum(["stdout", "stderr"]), bytes: z.int() }),
    verdict
      .omit({ stdout: true, stderr: true, truncated: true })
      .extend({ type: z.literal("verdict") }),
  ]),
});
