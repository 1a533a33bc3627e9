import { z } from "zod";

export const snapshotSettings = {
  restoreStallMs: z
    .int()
    .min(100)
    .max(24 * 60 * 60_000)
    .default(60_000)
    .describe("How long a snapshot's restore may read no byte before it fails"),
};
