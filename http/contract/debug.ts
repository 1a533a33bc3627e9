import { z } from "zod";
import { resource, threadKey } from "./fields.ts";
import { operation } from "./operation.ts";

/** These change nothing, and so are open to the read scope. */
const readOps = ["info", "schedules", "workload", "threads", "traces"] as const;

const adminOps = [
  "refresh-now",
  "sweep-now",
  "reclaim-now",
  "run-watchdog",
  "measure-disk",
  "stop-container",
  "recreate-container",
  "force-down",
  "backdate-thread",
  "purge-bindings",
] as const;

export const debug = operation({
  method: "POST",
  path: "/debug",
  scope: "read",
  needsAdmin: ({ op }: { op: string }) => !readOps.some((readOp) => readOp === op),
  summary: "Look inside a resident, or as admin run one of its routines now",
  reply: "slow",
  input: z.strictObject({
    op: z.enum([...readOps, ...adminOps]),
    resource: resource.optional(),
    threadKey: threadKey.optional().describe("For backdate-thread: the thread"),
    days: z.number().min(0).max(3650).optional().describe("For backdate-thread: how far"),
    prefix: z
      .string()
      .regex(/^[a-z]{1,32}:/, { error: 'must begin with a whole channel, such as "load:"' })
      .optional()
      .describe("For purge-bindings: the start of the threads' keys"),
    after: z.string().max(1024).optional().describe("For threads: the last page's `next`"),
  }),
  output: z.record(z.string(), z.unknown()),
});
