import type { ActorView, Address } from "../../actors/index.ts";
import type { ResidentContext } from "../../machines/resident/context.ts";

export type ResidentView = ActorView<ResidentContext>;

export type ResidentState =
  "cold" | "onboarding" | "warm" | "refreshing" | "restoring" | "degraded" | "down";

export function addressOf(resource: string): Address {
  return { machine: "resident", id: resource };
}

/** The state that callers see. A resident that fails is down only once its files are gone. */
export function stateOf({ tags, context }: ResidentView): ResidentState {
  const named = (["cold", "restoring", "refreshing"] as const).find((tag) => tags.includes(tag));
  if (named) return named;
  if (tags.includes("serving")) {
    return context.failure || context.archiveFailure ? "degraded" : "warm";
  }
  return tags.includes("busy") && !tags.includes("leaving") ? "onboarding" : "down";
}

/** Why it is degraded or down, or why a cold repository's last build failed. */
export function reasonOf({ tags, context }: ResidentView): string | null {
  if (tags.includes("leaving"))
    return `${context.departure}: Its threads and files are being removed.`;
  const failure = context.failure ?? context.archiveFailure;
  return failure && `${failure.code}: ${failure.message}`;
}

/** Whether no onboard, refresh, restore or removal is under way. */
export function isAtRest({ tags }: ResidentView): boolean {
  return !tags.includes("busy") && !tags.includes("cycling");
}
