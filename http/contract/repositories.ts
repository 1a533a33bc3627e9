import { z } from "zod";
import { resource } from "./fields.ts";
import { operation } from "./operation.ts";
import { repositoryFields } from "./repository-fields.ts";

const state = z.enum(["cold", "onboarding", "warm", "refreshing", "restoring", "degraded", "down"]);
const reason = z.string().nullable().describe("The failure that it has not yet recovered from");

const stamp = z.object({
  ref: z.string(),
  sha: z.string(),
  lockfileHash: z.string(),
  createdAt: z.iso.datetime(),
});

const storedRecord = z.object({ resource: z.string(), ...repositoryFields.shape });

// An admin's calls refuse unknown fields: a mistyped `dryRun` must not remove a repository.
const application = repositoryFields.partial().extend({
  resource,
  evictColdest: z
    .boolean()
    .optional()
    .describe("Over the cap, offboard the repository that has been idle the longest"),
});

const admitted = {
  state,
  evicted: z.array(storedRecord).optional().describe("The records of those that made room"),
};

export const onboard = operation({
  method: "POST",
  path: "/onboard",
  scope: "admin",
  summary: "Register a repository, and start to clone, install and build it",
  reply: "json",
  status: 202,
  input: application,
  output: z.object({ resource: z.string(), ...admitted }),
});

export const reconfigure = operation({
  method: "POST",
  path: "/reconfigure",
  scope: "admin",
  summary: "Change a repository's record. Each field that is given replaces the old one whole",
  reply: "json",
  input: application,
  output: storedRecord.extend(admitted),
});

export const record = operation({
  method: "GET",
  path: "/record",
  scope: "admin",
  summary: "Show what an admin has set for a repository",
  reply: "json",
  input: z.object({ resource }),
  output: storedRecord,
});

export const refresh = operation({
  method: "POST",
  path: "/refresh",
  scope: "admin",
  summary: "Fetch now, and build the next snapshot if the head has moved",
  reply: "json",
  status: 202,
  input: z.strictObject({ resource }),
  output: z.object({ resource: z.string(), state }),
});

export const progress = operation({
  method: "GET",
  path: "/progress",
  scope: "admin",
  summary: "Follow a repository's onboard, refresh or rebuild until it has ended",
  reply: "stream",
  input: z.object({ resource }),
  output: z.discriminatedUnion("type", [
    z.object({
      type: z.literal("step"),
      step: z.enum(["clone", "install", "build", "warm"]),
      command: z.string().optional().describe("What an install or build runs"),
    }),
    z.object({ type: z.literal("output"), text: z.string() }),
    z.object({ type: z.literal("settled"), state, reason }),
  ]),
});

export const status = operation({
  method: "GET",
  path: "/status",
  scope: "operator",
  summary: "Show whether a repository is ready",
  reply: "json",
  input: z.object({ resource }),
  output: z.object({
    resource: z.string(),
    state,
    reason,
    residents: z.int(),
    inFlight: z.int().describe("Calls under way in its threads"),
    spares: z.int().describe("Sandboxes that are booted and wait for an attach"),
    snapshot: stamp.nullable(),
    lastRefreshAt: z.iso.datetime().nullable().describe("When its last cycle began"),
    commands: z.record(z.string(), z.string()),
  }),
});

export const residents = operation({
  method: "GET",
  path: "/residents",
  scope: "read",
  summary: "List the repositories",
  reply: "json",
  input: z.object({}),
  output: z.object({
    cap: z.int().describe("The most residents, over all repositories"),
    draining: z.null(),
    residents: z.array(
      z.object({
        resource: z.string(),
        url: z.string(),
        state,
        reason,
        residents: z.int().describe("How many of the cap it takes; 0 if it is cold"),
        defaultRef: z.string().nullable(),
        sha: z.string().nullable(),
        lockfileHash: z.string().nullable(),
        threads: z.int().describe("Threads that hold a workspace"),
        lastUsedAt: z.iso.datetime(),
      }),
    ),
  }),
});

const removal = {
  method: "POST",
  scope: "admin",
  reply: "slow",
  input: z.strictObject({
    resource,
    dryRun: z.boolean().optional().describe("Only list what would be removed"),
  }),
  output: z.object({
    resource: z.string(),
    dryRun: z.boolean(),
    removed: z.array(
      z.object({
        kind: z
          .string()
          .describe("workspace, mirror, tree (a part of a snapshot), archive or resident"),
        name: z.string(),
        bytes: z.int().optional(),
        salvaged: z.string().optional().describe("The id of the work that a workspace held"),
      }),
    ),
  }),
} as const;

export const rebuild = operation({
  ...removal,
  path: "/rebuild",
  summary: "Discard a repository's snapshots and build it anew. Its threads keep their workspaces",
});

export const reset = operation({
  ...removal,
  path: "/reset",
  summary: "Salvage and forget a repository's threads, remove its files, and build it anew",
});

export const offboard = operation({
  ...removal,
  path: "/offboard",
  summary: "Remove a repository, after salvaging the work in its threads",
});
