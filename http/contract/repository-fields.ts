import { z } from "zod";
import { allowedHost, argument, command, gitUrl, ref } from "./fields.ts";
import { maxAllowedHosts, maxProvisioningTimeoutMs } from "./limits.ts";

const commandName = z
  .string()
  .regex(/^[a-z][a-z0-9_-]{0,31}$/, { error: "must be a short lower-case name" });

const texts = z.array(argument.min(1).max(2048)).max(100);

/** What an admin may say of a repository. Null gives a field back its default. */
export const repositoryFields = z.strictObject({
  url: gitUrl.describe("A git URL or a path on the server; GitHub by default"),
  defaultRef: ref.nullable().describe("The branch to keep warm; the repository's own by default"),
  commands: z
    .record(commandName, command.or(z.literal("")))
    .describe("Bash by name: install, build, test. One left out is detected; an empty one is off"),
  effects: z
    .record(commandName, z.enum(["readonly", "mutating"]))
    .describe("What each command does beyond its workspace. /op refuses a mutating one"),
  residents: z
    .int()
    .min(0)
    .max(64)
    .describe("Residents that keep it warm; with 0 it is built on demand"),
  installInputs: texts
    .nullable()
    .describe("Globs of all the files that your own install command reads"),
  allowHosts: z
    .array(allowedHost)
    .max(maxAllowedHosts)
    .describe("Hosts that its sandboxes may reach, beside the package registries"),
  allowSources: texts.describe("URLs, or prefixes that end in /*, for its submodules and LFS"),
  rootFileSystem: argument
    .max(4096)
    .startsWith("/", { error: "must be an absolute path on the server" })
    .nullable()
    .describe("A folder or an OCI image archive for its sandboxes' root"),
  worktreeTtlDays: z
    .int()
    .min(1)
    .max(365)
    .nullable()
    .describe("Days that an idle workspace with work stays"),
  diskBudgetMb: z
    .int()
    .min(1)
    .nullable()
    .describe("The most disk for its mirror, snapshots and workspaces"),
  provisioningTimeoutMs: z
    .int()
    .min(1000)
    .max(maxProvisioningTimeoutMs)
    .describe("How long clone, install and build may take in all"),
});
