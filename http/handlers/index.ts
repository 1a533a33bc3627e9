import { readFileSync } from "node:fs";
import type { Output } from "../contract/operations.ts";
import { actors } from "./actors.ts";
import { backup } from "./backup.ts";
import { checkpoints } from "./checkpoints.ts";
import { commands } from "./commands.ts";
import { debug } from "./debug.ts";
import { diff } from "./diff.ts";
import { egress } from "./egress.ts";
import { files } from "./files.ts";
import type { Handlers } from "./handler.ts";
import { metrics } from "./metrics.ts";
import { op } from "./op.ts";
import { previews } from "./previews.ts";
import { registration } from "./registration.ts";
import { removal } from "./removal.ts";
import { repositories } from "./repositories.ts";
import { salvage } from "./salvage.ts";
import { threads } from "./threads.ts";

export const build: Output<"healthz">["build"] = JSON.parse(
  readFileSync(new URL("../../build.json", import.meta.url), "utf8"),
);

export const handlers: Handlers = {
  healthz: async () => ({ ok: true, build }),
  ...registration,
  ...repositories,
  ...removal,
  ...debug,
  ...commands,
  ...threads,
  ...checkpoints,
  ...files,
  ...diff,
  ...actors,
  ...backup,
  ...op,
  ...salvage,
  ...metrics,
  ...previews,
  ...egress,
};
