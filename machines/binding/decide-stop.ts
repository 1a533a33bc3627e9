import type { Activity, Policy } from "./decide-removal.ts";

/** `crowded`: other threads need the memory. `ordered`: an admin asked. */
export type Urgency = "idle" | "crowded" | "ordered";

/** `linger`: it is due, but something runs in it. */
export type StopDecision = "stop" | "stay" | "linger";

/** Whether a workspace's sandbox stops. It never does under a command. */
export function decideStop(
  urgency: Urgency,
  activity: Activity,
  idleMs: number,
  policy: Policy,
): StopDecision {
  if (activity === "busy") return "stay";
  if (urgency === "idle" && idleMs < policy.sandboxIdleMs) return "stay";
  if (activity === "quiet" || urgency === "ordered") return "stop";
  return idleMs >= policy.backgroundIdleMs ? "stop" : "linger";
}
