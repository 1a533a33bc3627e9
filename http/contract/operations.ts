import { z } from "zod";
import { actor, actors, discard, events, failures, retry, send, wait } from "./actors.ts";
import { backup } from "./backup.ts";
import { checkpoint, checkpoints, fork, removeCheckpoint, rollback } from "./checkpoints.ts";
import { commandOperations } from "./commands.ts";
import { debug } from "./debug.ts";
import { changes, diff } from "./diff.ts";
import { allow } from "./egress.ts";
import { fileOperations } from "./files.ts";
import { metrics } from "./metrics.ts";
import { op, opStream } from "./op.ts";
import { operation } from "./operation.ts";
import { preview } from "./previews.ts";
import {
  offboard,
  onboard,
  progress,
  rebuild,
  reconfigure,
  record,
  refresh,
  reset,
  residents,
  status,
} from "./repositories.ts";
import { exportSalvage, salvages } from "./salvage.ts";
import { attach, detach, runDeadline, threads } from "./threads.ts";

const healthz = operation({
  method: "GET",
  path: "/healthz",
  scope: "open",
  summary: "Show whether the server is ready",
  reply: "json",
  input: z.object({}),
  output: z.object({
    ok: z.literal(true),
    build: z.object({ version: z.string(), commit: z.string() }),
  }),
});

/** The whole API, by name. */
export const operations = {
  healthz,
  onboard,
  progress,
  status,
  residents,
  record,
  reconfigure,
  allow,
  refresh,
  rebuild,
  reset,
  offboard,
  debug,
  attach,
  detach,
  runDeadline,
  threads,
  checkpoint,
  checkpoints,
  rollback,
  removeCheckpoint,
  fork,
  op,
  opStream,
  salvages,
  exportSalvage,
  preview,
  ...commandOperations,
  ...fileOperations,
  diff,
  changes,
  send,
  wait,
  actor,
  actors,
  events,
  failures,
  retry,
  discard,
  backup,
  metrics,
};

export type Operations = typeof operations;
export type OperationName = keyof Operations;

/** What a caller sends. */
export type Input<Name extends OperationName> = z.input<Operations[Name]["input"]>;
/** What a handler gets: checked, with its defaults filled in. */
export type CheckedInput<Name extends OperationName> = z.output<Operations[Name]["input"]>;
/** The answer, or one event of a stream. */
export type Output<Name extends OperationName> = z.output<Operations[Name]["output"]>;

export type Answer<Name extends OperationName> = Operations[Name]["reply"] extends
  | "stream"
  | "bytes"
  ? AsyncIterable<Output<Name>>
  : Promise<Output<Name>>;
