import { z } from "zod";

const outcome = z.enum(["running", "ok", "failed", "cancelled", "interrupted"]);

export const spans = z
  .array(
    z
      .object({
        step: z.string(),
        attempt: z.int(),
        startedAt: z.iso.datetime(),
        durationMs: z.number().nullable().describe("Null while it runs, and after a crash"),
        outcome,
        error: z.string().optional(),
        output: z.string().optional().describe("The end of what it printed"),
      })
      .meta({ id: "Span" }),
  )
  .describe("Each step in the order of its start, timed, with secrets redacted");

export const trace = z.object({
  kind: z.enum(["provision", "refresh", "restore", "removal", "upkeep"]),
  startedAt: z.iso.datetime(),
  durationMs: z.number().nullable(),
  outcome: outcome.describe("`failed` if any step's last attempt failed"),
  spans,
});
