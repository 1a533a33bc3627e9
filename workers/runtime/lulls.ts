import type { Cancel, Clock } from "../../actors/ports.ts";

const lookEveryMs = 3_000;
/** Of CPU between two looks. A server with only its timers to keep uses a fraction of this. */
const quietMs = 60;
/** Less is not worth a pause. */
const growthBytes = 10 * 1024 * 1024;

/** Calls `shrink`, which must not reject, whenever the process has grown and then fallen quiet. */
export function inLulls(clock: Clock, shrink: () => Promise<void>, usage = processUsage): Cancel {
  /** The least since the last call. */
  let floorBytes = 0;
  let cancelLook: Cancel | undefined;
  const lookLater = (): void => {
    const before = usage();
    cancelLook = clock.after(lookEveryMs, async () => {
      const { cpuMs, bytes } = usage();
      floorBytes = Math.min(floorBytes, bytes);
      if (cpuMs - before.cpuMs <= quietMs && bytes - floorBytes >= growthBytes) {
        await shrink();
        floorBytes = usage().bytes;
      }
      if (cancelLook) lookLater();
    });
  };
  lookLater();
  return () => {
    cancelLook?.();
    cancelLook = undefined;
  };
}

function processUsage(): { cpuMs: number; bytes: number } {
  const { user, system } = process.cpuUsage();
  return { cpuMs: (user + system) / 1_000, bytes: process.memoryUsage.rss() };
}
