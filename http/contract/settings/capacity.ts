import { z } from "zod";

const percent = z.int().min(1).max(100);

/** What one sandbox may use, and how full the host may get. */
export const capacitySettings = {
  sandboxMemoryMb: z
    .int()
    .min(128)
    .optional()
    .describe("A sandbox's memory limit; by default 4096, or half of the host's if that is less"),
  sandboxProcesses: z
    .int()
    .min(16)
    .max(30_000)
    .default(1024)
    .describe("How many processes and threads a sandbox may run"),
  sandboxDiskMb: z
    .int()
    .min(1)
    .default(20_480)
    .describe("How much a workspace or a build may hold of its own"),
  attachMemoryPercent: percent.default(80).describe("Memory use at which attaches are refused"),
  commandMemoryPercent: percent.default(90).describe("Memory use at which commands are refused"),
  diskReserveMb: z
    .int()
    .min(0)
    .default(1024)
    .describe("Free disk that attaches and builds leave alone"),
};
