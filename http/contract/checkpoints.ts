import { z } from "zod";
import { resource, threadKey } from "./fields.ts";
import { operation } from "./operation.ts";
import { threadCall } from "./threads.ts";

/** As many as one resident has slots. */
const maxForks = 16;

export const checkpointName = z.string().regex(/^\w[\w.-]{0,63}$/, {
  error: "must be up to 64 letters, digits and . _ -, and not start with . or -",
});

const wanted = checkpointName.describe("A checkpoint's name or id");

const callId = z
  .string()
  .min(1)
  .max(256)
  .optional()
  .describe("Any text. A repeat with the same one gives the first call's result");

const record = z.object({
  id: z.string(),
  name: z.string().optional(),
  createdAt: z.iso.datetime(),
  bytes: z.int().describe("The disk that it takes"),
  sha: z.string().describe("The commit that Berth had last checked out"),
  undo: z.boolean().describe("A rollback made it, of the state that it replaced"),
});

export const checkpoint = operation({
  method: "POST",
  path: "/checkpoints/create",
  scope: "operator",
  summary: "Save the state of a thread's files. Its processes go on",
  reply: "slow",
  input: threadCall.extend({
    name: checkpointName.optional().describe("A name to know it by"),
    callId,
  }),
  output: record,
});

export const checkpoints = operation({
  method: "GET",
  path: "/checkpoints",
  scope: "operator",
  summary: "List a thread's checkpoints, oldest first",
  reply: "json",
  input: z.object({ resource, threadKey }),
  output: z.object({ checkpoints: z.array(record) }),
});

export const rollback = operation({
  method: "POST",
  path: "/checkpoints/rollback",
  scope: "operator",
  summary: "Put a thread's files back as they were at a checkpoint. Its processes end",
  reply: "slow",
  input: threadCall.extend({
    checkpoint: wanted,
    force: z.boolean().optional().describe("End the commands that still run"),
    discard: z.boolean().optional().describe("Keep no checkpoint of the state that is replaced"),
    callId,
  }),
  output: z.object({
    checkpoint: z.string().describe("The id of the checkpoint that the files are at"),
    undo: z.string().optional().describe("The id of a new checkpoint, of what was replaced"),
  }),
});

export const removeCheckpoint = operation({
  method: "POST",
  path: "/checkpoints/remove",
  scope: "operator",
  summary: "Delete a checkpoint for good",
  reply: "slow",
  input: threadCall.extend({ checkpoint: wanted }),
  output: z.object({ removed: z.boolean().describe("False if there was no such checkpoint") }),
});

export const fork = operation({
  method: "POST",
  path: "/fork",
  scope: "operator",
  summary: "Start new threads, each on a copy of a thread's files",
  reply: "slow",
  input: threadCall.extend({
    into: z
      .array(threadKey)
      .min(1)
      .max(maxForks)
      .refine((keys) => new Set(keys).size === keys.length, "must not name a thread twice")
      .describe("The new threads. None may have a workspace"),
    checkpoint: wanted.optional().describe("Start from this checkpoint, and not the present state"),
    callId,
  }),
  output: z.object({
    forks: z.array(
      z.object({
        threadKey: z.string(),
        workspaceId: z.string(),
        ref: z.string(),
        sha: z.string(),
        resident: z.int(),
      }),
    ),
  }),
});
