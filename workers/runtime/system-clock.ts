import type { Clock } from "../../actors/ports.ts";

export const systemClock: Clock = {
  now: () => Date.now(),
  after(delayMs, run) {
    const timeout = setTimeout(run, delayMs);
    return () => clearTimeout(timeout);
  },
  soon: (run) => void setImmediate(run),
};
