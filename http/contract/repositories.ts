import { z } from "zod";
import { allowedHost, command, gitUrl, ref, resource } from "./fields.ts";
import { maxProvisioningTimeoutMs } from "./limits.ts";
import { operation } from "./operation.ts";

const residentState = z.enum(["onboarding", "warm", "down"]);
const reason = z.string().nullable().describe("Why the resident is down");

const commands = z
  .record(
    z.string().regex(/^[a-z][a-z0-9_-]{0,31}$/, { error: "must be a short lower-case name" }),
    command.or(z.literal("")),
  )
  .describe("Bash by name: install, build, test. One left out is detected; an empty one is off");

const stamp = z.object({
  ref: z.string(),
  sha: z.string(),
  lockfileHash: z.string(),
  createdAt: z.iso.datetime(),
});

// An admin's calls refuse unknown fields: a mistyped `dryRun` must not remove a repository.
export const onboard = operation({
  method: "POST",
  path: "/onboard",
  scope: "admin",
  summary: "Register a repository, and start to clone, install and build it",
  reply: "json",
  status: 202,
  input: z.strictObject({
    resource,
    url: gitUrl.optional().describe("A git URL or a path on the server; GitHub by default"),
    defaultRef: ref.optional().describe("The branch to keep warm; the repository's own by default"),
    commands: commands.optional(),
    effects: z.record(z.string(), z.enum(["readonly", "mutating"])).optional(),
    rootFileSystem: z.string().optional(),
    worktreeTtlDays: z.int().min(1).max(365).optional(),
    diskBudgetMb: z.int().min(1).optional(),
    allowHosts: z
      .array(allowedHost)
      .max(200)
      .optional()
      .describe("Hosts that its sandboxes may reach, beside the package registries"),
    provisioningTimeoutMs: z
      .int()
      .min(1000)
      .max(maxProvisioningTimeoutMs)
      .optional()
      .describe("How long clone, install and build may take in all"),
  }),
  output: z.object({ resource: z.string(), state: residentState }),
});

export const progress = operation({
  method: "GET",
  path: "/progress",
  scope: "admin",
  summary: "Follow a repository's provisioning until it is warm or down",
  reply: "stream",
  input: z.object({ resource }),
  output: z.discriminatedUnion("type", [
    z.object({
      type: z.literal("step"),
      step: z.enum(["clone", "install", "build", "warm"]),
      command: z.string().optional().describe("What an install or build runs"),
    }),
    z.object({ type: z.literal("output"), text: z.string() }),
    z.object({ type: z.literal("settled"), state: residentState, reason }),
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
    state: residentState,
    reason,
    inFlight: z.int().describe("Calls under way in its threads"),
    spares: z.int().describe("Sandboxes that are booted and wait for an attach"),
    snapshot: stamp.nullable(),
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
    cap: z.int().nullable().describe("The most residents allowed; null for no limit"),
    draining: z.null(),
    residents: z.array(
      z.object({
        resource: z.string(),
        url: z.string(),
        state: residentState,
        reason,
        defaultRef: z.string().nullable(),
        sha: z.string().nullable(),
        lockfileHash: z.string().nullable(),
        threads: z.int().describe("Threads that hold a workspace"),
      }),
    ),
  }),
});

export const offboard = operation({
  method: "POST",
  path: "/offboard",
  scope: "admin",
  summary: "Remove a repository, after salvaging the work in its threads",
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
        kind: z.enum(["workspace", "snapshot", "mirror", "resident"]),
        name: z.string(),
        salvaged: z.string().optional().describe("The id of the work that a workspace held"),
      }),
    ),
  }),
});
