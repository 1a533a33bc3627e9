import { z } from "zod";
import { maxProvisioningTimeoutMs } from "./limits.ts";
import { capacitySettings } from "./settings/capacity.ts";
import { checkpointSettings } from "./settings/checkpoints.ts";
import { forgeSettings } from "./settings/forges.ts";
import { gitDoorSettings } from "./settings/git-door.ts";
import { path, token } from "./settings/kinds.ts";
import { modelSettings } from "./settings/models.ts";
import { previewSettings } from "./settings/previews.ts";
import { residentSettings } from "./settings/residents.ts";
import { salvageSettings } from "./settings/salvage.ts";
import { snapshotSettings } from "./settings/snapshots.ts";
import { threadSettings } from "./settings/threads.ts";

/** The server's configuration. The file's keys, the variables and the flags derive from it. */
export const settings = z.strictObject({
  data: path("The folder for everything that Berth stores"),
  host: z.string().min(1).default("127.0.0.1").describe("The address to listen on"),
  port: z.int().min(0).max(65_535).default(7420).describe("The port; 0 picks a free one"),
  redisUrl: z
    .url({ protocol: /^rediss?$/, error: "must look like redis://host:6379 or rediss://host:6379" })
    .optional()
    .describe("A Redis to use instead of a private one"),
  runsc: path("The path of gVisor's runsc").optional(),
  machines: path("A module of your own machines and steps, to host beside Berth's").optional(),
  spares: z.int().min(0).max(32).default(10).describe("Booted sandboxes kept ready per resident"),
  provisioningTimeoutMs: z
    .int()
    .min(1000)
    .max(maxProvisioningTimeoutMs)
    .default(30 * 60_000)
    .describe("How long a repository's clone, install and build may take in all"),
  ...residentSettings,
  ...capacitySettings,
  ...threadSettings,
  ...checkpointSettings,
  ...salvageSettings,
  ...snapshotSettings,
  ...forgeSettings,
  ...gitDoorSettings,
  ...previewSettings,
  ...modelSettings,
  logLevel: z.enum(["debug", "info", "warn", "error"]).default("info").describe("What to log"),
  adminToken: token("The bearer that may do everything"),
  operatorToken: token("The bearer that works in threads"),
  readToken: token("The bearer that lists and reads"),
  drainToken: token("The bearer for deploys"),
});

export type Settings = z.output<typeof settings>;
