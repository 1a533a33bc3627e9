import { z } from "zod";

export const gitDoorSettings = {
  maxPushMb: z
    .int()
    .min(1)
    .max(1_000_000)
    .default(2048)
    .describe("The largest pack, or LFS object, that a thread may push"),
};
