import { z } from "zod";

export const checkpointSettings = {
  // Each is salvaged when its workspace is removed, which takes a second or two.
  maxCheckpoints: z.int().min(1).max(100).default(20).describe("Checkpoints of one workspace"),
};
