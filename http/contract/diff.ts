import { z } from "zod";
import { argument } from "./fields.ts";
import { workspacePath } from "./files.ts";
import { bytes, operation } from "./operation.ts";
import { threadCall } from "./threads.ts";

const comparison = threadCall.extend({
  base: argument
    .max(1024)
    .regex(/^[^-]/, { error: 'must name a commit, such as "HEAD" or "origin/main"' })
    .optional()
    .describe("The commit to compare with. By default the one that Berth checked out"),
  path: workspacePath.optional().describe("Only this file or folder"),
});

export const diff = operation({
  method: "POST",
  path: "/diff",
  scope: "operator",
  summary: "Get a workspace's committed, staged, unstaged and untracked work as one patch",
  reply: "bytes",
  mediaType: "text/x-diff",
  input: comparison,
  output: bytes,
});

export const changes = operation({
  method: "POST",
  path: "/diff/files",
  scope: "operator",
  summary: "List the files of a workspace's diff",
  reply: "slow",
  input: comparison,
  output: z.object({
    base: z.string(),
    files: z.array(
      z.object({
        path: z.string(),
        status: z.enum(["added", "modified", "deleted", "renamed"]),
        from: z.string().optional().describe("The path before the rename"),
        additions: z.int().nullable().describe("In lines; null for a binary file"),
        deletions: z.int().nullable(),
      }),
    ),
  }),
});
