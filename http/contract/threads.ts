import { z } from "zod";
import { ref, resource, sha, threadKey } from "./fields.ts";
import { operation } from "./operation.ts";
import { leftBehind, salvageId } from "./salvage.ts";
import { spans } from "./trace.ts";

/** What every call on a thread carries. */
export const threadCall = z.object({
  resource,
  threadKey,
  runId: z.string().min(1).max(256).optional().describe("The caller's run"),
  fence: z.int().min(0).optional().describe("A rising number; a lower one is refused"),
  workspaceId: z.string().max(64).optional().describe("From attach. Any other one is refused"),
});

const salvagedCheckpoints = z
  .array(z.string())
  .optional()
  .describe("The removed workspace's checkpoints that held work. Each id is one for `restore`");

const pullRequest = z.int().min(1);

const refMove = z.object({ from: z.string(), to: z.string(), pr: z.int().optional() });

/** Longer than any run, and short enough that a mistake in units frees its slot in the end. */
const maxRunMs = 30 * 24 * 60 * 60_000;

export const attach = operation({
  method: "POST",
  path: "/attach",
  scope: "operator",
  summary: "Give a thread its workspace",
  reply: "slow",
  input: threadCall.omit({ workspaceId: true }).extend({
    refHint: ref.optional().describe("The branch. It sticks until another is named"),
    refByDefault: z.boolean().optional().describe("Use the hint only if the thread has no ref"),
    ownPr: z
      .object({ number: pullRequest, ref })
      .optional()
      .describe(
        "The thread's own pull request. A thread on the default branch moves to its branch",
      ),
    sha: sha.optional().describe("The commit that the branch must be at"),
    readonly: z.boolean().optional().describe("Nothing can be pushed; builds still write"),
    reuse: z.boolean().optional().describe("Take the workspace exactly as it stands"),
    restore: salvageId.optional().describe("Bring back salvaged work"),
    allowCold: z.boolean().optional().describe("If the resident serves nothing, start without it"),
  }),
  output: z.object({
    workspace: z.string().describe("The checkout's path in the sandbox"),
    workspaceId: z.string().describe("Tells this workspace from the thread's others"),
    cold: z.string().optional().describe("Why it was made without a resident, and is not built"),
    ref: z.string(),
    sha: z.string().describe("The commit that Berth last checked out"),
    user: z.string(),
    resident: z.int().describe("Which of the repository's residents the thread is placed on"),
    recreated: z.boolean().describe("Whether this attach made a new workspace"),
    reconciled: z.boolean().describe("Whether it installed dependencies of its own"),
    deps: z.enum(["none", "snapshot", "reconcile"]),
    built: z.boolean().describe("Whether the build output is this commit's"),
    attachMs: z.number(),
    trace: spans,
    salvaged: z.string().optional().describe("The id of the work in the workspace it replaced"),
    salvagedCheckpoints,
    installError: z.string().optional().describe("Why a restored or cold one lacks dependencies"),
    advanceError: z.string().optional().describe("Why the branch's tip could not be checked out"),
    evicted: z
      .object({
        reason: z.string(),
        at: z.iso.datetime(),
        ref: z.string(),
        sha: z.string(),
        salvaged: z.string().optional(),
      })
      .optional()
      .describe("How Berth came to remove the thread's last workspace"),
    notice: z.string().optional().describe("The same for people, with the way to the work"),
    rebound: refMove.optional().describe("The move to the branch of `ownPr`"),
    rebindRefused: z
      .object({
        to: z.string(),
        pr: z.int(),
        reason: z.enum(["named-ref", "already-rebound", "branch-absent"]),
        why: z.string(),
      })
      .optional()
      .describe("Why the thread stayed where it was"),
    returned: refMove.optional().describe("The move back, since the thread's branch is gone"),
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
    pushed: z
      .array(z.object({ ref, pr: pullRequest.optional() }))
      .max(20)
      .optional()
      .describe("The branches that the run pushed, which are the thread's own from now on"),
  }),
  output: z.object({
    released: z.boolean(),
    reason: z.string().optional().describe("Why nothing was released"),
    leftBehind,
    salvaged: z.string().optional().describe("The id to give to attach as `restore`"),
    salvagedCheckpoints,
  }),
});

export const runDeadline = operation({
  method: "POST",
  path: "/run-deadline",
  scope: "operator",
  summary: "Set when a thread's run ends, if it has not detached by then",
  reply: "json",
  input: threadCall.extend({
    runId: threadCall.shape.runId.unwrap().describe("The run that attached"),
    remainingMs: z.int().min(0).max(maxRunMs).describe("From now; 0 ends the run"),
  }),
  output: z.object({ ok: z.literal(true), runId: z.string(), deadline: z.iso.datetime() }),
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
        resident: z.int().nullable(),
        asleep: z.boolean().describe("Its sandbox is stopped, until the next call"),
        runId: z.string().optional().describe("Its latest run"),
        evicted: z.boolean().describe("Its workspace was removed"),
        evictedWhy: z.string().optional(),
        ref: z.string().nullable(),
        sha: z.string().nullable(),
        salvaged: z.string().optional().describe("The id of its latest salvaged work"),
        updatedAt: z.iso.datetime(),
      }),
    ),
    next: z.string().optional(),
  }),
});
