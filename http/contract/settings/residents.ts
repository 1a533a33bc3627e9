import { z } from "zod";

const [minuteMs, hourMs] = [60_000, 3_600_000];

const count = (least: number, fallback: number, description: string) =>
  z.int().min(least).max(10_000).default(fallback).describe(description);

const duration = (fallback: number, description: string) =>
  z
    .int()
    .min(10)
    .max(365 * 24 * hourMs)
    .default(fallback)
    .describe(description);

/** How residents are admitted, refreshed and healed. */
export const residentSettings = {
  residentCap: count(0, 5, "The most residents, over all repositories"),
  residentIdleMs: duration(hourMs, "How long unused until a repository counts as idle"),
  refreshIntervalMs: duration(10 * minuteMs, "How often a resident fetches"),
  slowRefreshIntervalMs: duration(6 * hourMs, "The same when it is idle, or its head stays broken"),
  keptSnapshots: count(1, 2, "How many snapshots are kept, with their archives"),
  slowAfterFailures: count(1, 3, "Failed installs or builds in a row that slow the cycle"),
  retryDelayMs: duration(30_000, "The pause after one of Berth's own steps has failed"),
  recreateAfterFailures: count(1, 3, "Such failures in a row at which spares and builds go"),
  downAfterFailures: count(1, 5, "Such failures in a row at which the resident goes down"),
  rebuildsPerDay: count(0, 2, "How often a day a resident that is down rebuilds itself"),
  residentStepDeadlineMs: duration(30 * minuteMs, "How long a resident may tidy or remove files"),
  watchdogIntervalMs: duration(5 * minuteMs, "How often records are compared with the host"),
};
