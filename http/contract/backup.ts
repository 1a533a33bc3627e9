import { z } from "zod";
import { argument } from "./fields.ts";
import { operation } from "./operation.ts";

export const backup = operation({
  method: "POST",
  path: "/backup",
  scope: "admin",
  summary: "Write all of the server's data to one file on its host",
  reply: "slow",
  input: z.strictObject({
    file: argument
      .max(4000)
      .startsWith("/", { error: "must be an absolute path on the server" })
      .describe("Outside the data folder. An earlier backup of that name is replaced"),
  }),
  output: z.object({
    file: z.string(),
    bytes: z.int(),
    createdAt: z.string(),
    inexact: z
      .array(
        z.object({
          path: z.string().describe("In the data folder"),
          flaw: z.enum(["changing", "too-deep"]),
          workspace: z.string().optional(),
          resource: z.string().optional(),
          threadKey: z.string().optional(),
        }),
      )
      .describe("The parts that never stood still, or hold paths too long to restore"),
  }),
});
