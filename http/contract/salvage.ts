import { z } from "zod";
import { resource } from "./fields.ts";
import { bytes, operation } from "./operation.ts";

export const salvageId = z
  .string()
  .regex(/^[0-9a-f]{16}$/, { error: "must be an id that came back as `salvaged`" });

export const leftBehind = z
  .object({ uncommittedChanges: z.int(), unpushedCommits: z.int() })
  .optional();

export const salvages = operation({
  method: "GET",
  path: "/salvages",
  scope: "read",
  summary: "List salvaged work, newest first, even after its repository's offboard",
  reply: "json",
  input: z.object({
    resource: resource.optional(),
    after: z.string().max(1024).optional().describe("The last page's `next`"),
  }),
  output: z.object({
    salvages: z.array(
      z.object({
        id: z.string(),
        resource: z.string(),
        threadKey: z.string(),
        checkpoint: z.string().optional().describe("The checkpoint that it was, by name or id"),
        ref: z.string(),
        sha: z.string(),
        leftBehind,
        createdAt: z.iso.datetime(),
        expiresAt: z.iso.datetime().describe("A restore or an export puts this off"),
      }),
    ),
    next: z.string().optional(),
  }),
});

export const exportSalvage = operation({
  method: "GET",
  path: "/salvages/export",
  scope: "operator",
  summary: "Download salvaged work as a tar that needs only sh, git and tar",
  reply: "bytes",
  mediaType: "application/x-tar",
  input: z.object({ resource, id: salvageId }),
  output: bytes,
});
