import { z } from "zod";

const minute = 60_000;
const duration = z
  .int()
  .min(100)
  .max(365 * 24 * 60 * minute);

/** How many threads work at once, and how long they may leave things unused. */
export const threadSettings = {
  activeThreads: z.int().min(1).max(1024).default(16).describe("Threads at work on one resident"),
  slotWaitMs: z
    .int()
    .min(0)
    .max(10 * minute)
    .default(10_000)
    .describe("How long one more thread waits for a slot before it is refused"),
  sandboxIdleMs: duration.default(10 * minute).describe("When an unused sandbox stops"),
  backgroundIdleMs: duration
    .default(60 * minute)
    .describe("When an unused sandbox stops although a background process runs in it"),
  cleanIdleMs: duration
    .default(60 * minute)
    .describe("When an unused workspace that holds no work is removed"),
  worktreeTtlDays: z
    .int()
    .min(1)
    .max(365)
    .default(7)
    .describe("When any unused workspace is salvaged and removed, unless its repository says"),
  sweepRetryMs: duration
    .default(10 * minute)
    .describe("The wait before a removal that failed is tried again"),
};
