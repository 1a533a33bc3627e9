import { z } from "zod";

export const salvageSettings = {
  salvageTtlDays: z
    .int()
    .min(1)
    .max(36_500)
    .default(30)
    .describe("How long salvaged work is kept after it was last saved, restored or exported"),
};
