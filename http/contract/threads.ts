import { z } from "zod";
import { ref, resource, sha, threadKey } from "./fields.ts";
import { operation } from "./operation.ts";
import { leftBehind, salvageId } from "./salvage.ts";

/** What every call on a thread carries. */
export const threadCall = z.object({
  resource,
  threadKey,
  runId: z.string().min(1).max(256).optional().describe("The caller's run"),
  fence: z.int().min(0).optional().describe("A rising number; a lower one is refused"),
});

export const attach = operation({
  method: "POST",
  path: "/attach",
  scope: "operator",
  summary: "Give a thread its workspace",
  reply: "slow",
  input: threadCall.extend({
    refHint: ref.optional().describe("The branch. It sticks until another is named"),
    refByDefault: z.boolean().optional().describe("Use the hint only if the thread has no ref"),
    sha: sha.optional().describe("The commit that the branch must be at"),
    readonly: z.boolean().optional().describe("Nothing can be pushed; builds still write"),
    reuse: z.boolean().optional().describe("Take the workspace exactly as it stands"),
    restore: salvageId.optional().describe("Bring back salvaged work"),
  }),
  output: z.object({
    workspace: z.string().describe("The checkout's path in the sandbox"),
    ref: z.string(),
    sha: z.string().describe("The commit that Berth last checked out"),
    user: z.string(),
    recreated: z.boolean().describe("Whether this attach made a new workspace"),
    reconciled: z.boolean().describe("Whether it installed dependencies of its own"),
    deps: z.enum(["none", "snapshot", "reconcile"]),
    built: z.boolean().describe("Whether the build output is this commit's"),
    attachMs: z.number(),
    salvaged: z.string().optional().describe("The id of the work in the workspace it replaced"),
    installError: z.string().optional().describe("Why a restored workspace lacks dependencies"),
  }),
});

export const detach = operation({
  method: "POST",
  path: "/detach",
  scope: "operator",
  summary: "Remove a thread's workspace, after salvaging the work in it",
  reply: "slow",
  input: threadCall.extend({
    force: z.boolean().optional().describe("End the commands that still run"),
  }),
  output: z.object({
    released: z.boolean(),
    reason: z.string().optional().describe("Why nothing was released"),
    leftBehind,
    salvaged: z.string().optional().describe("The id to give to attach as `restore`"),
  }),
});

export const threads = operation({
  method: "GET",
  path: "/threads",
  scope: "read",
  summary: "List the threads, a page at a time",
  reply: "json",
  input: z.object({
    resource: resource.optional(),
    after: z.string().max(1024).optional().describe("The last page's `next`"),
  }),
  output: z.object({
    threads: z.array(
      z.object({
        resource: z.string(),
        threadKey: z.string(),
        state: z.enum(["attaching", "attached", "detaching", "detached"]),
        ref: z.string().nullable(),
        sha: z.string().nullable(),
        salvaged: z.string().optional().describe("The id of its latest salvaged work"),
        updatedAt: z.iso.datetime(),
      }),
    ),
    next: z.string().optional(),
  }),
});
