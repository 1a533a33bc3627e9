import type { Failure } from "../../actors/error.ts";
import { present } from "../narrowing.ts";
import type { Plan } from "../repository.ts";
import { isSamePlan, type ResidentContext } from "./context.ts";

/** Whose failure it is. Only Berth's own can be cured by making things anew. */
export type Fault = "forge" | "repository" | "host" | "berth";

const codesByFault: Record<Exclude<Fault, "berth">, RegExp> = {
  forge:
    /^((clone|fetch|submodule|lfs)-failed|forge-.*|not-in-installation|git-stalled|empty-repository|unknown-ref)$/,
  // Git accepts commits that it cannot check out, such as one with too long a file name.
  repository: /^((checkout|install|build)-failed|provisioning-timeout|bad-.*|.*-refused)$/,
  host: /^(disk|memory)-pressure$/,
};

/** A full disk fails any step, with that step's code. Making things anew would only need more. */
const fullDisk = /ENOSPC|EDQUOT|No space left on device|Disk quota exceeded/;

const dayMs = 24 * 60 * 60_000;

export function faultOf({ failure }: Pick<ResidentContext, "failure">): Fault | undefined {
  if (!failure) return undefined;
  const known = Object.entries(codesByFault).find(([, codes]) => codes.test(failure.code));
  return (known?.[0] as Fault | undefined) ?? (fullDisk.test(failure.message) ? "host" : "berth");
}

/** Whether a restore that failed so would fail again. */
export function isArchiveUseless({ code }: Failure): boolean {
  return code === "no-archive" || code === "stamp-mismatch";
}

/** The streaks of failure, once a cycle has ended with `context.failure`. */
export function streaksAfterCycle(
  context: ResidentContext,
): Pick<ResidentContext, "repositoryFailures" | "ownFailures"> {
  const { repositoryFailures, ownFailures } = context;
  switch (faultOf(context)) {
    case undefined:
      return { repositoryFailures: 0, ownFailures: 0 };
    case "repository":
      return { repositoryFailures: repositoryFailures + 1, ownFailures: 0 };
    case "berth":
      return { repositoryFailures, ownFailures: ownFailures + 1 };
    default:
      return { repositoryFailures, ownFailures };
  }
}

/** The rung of the ladder that Berth's own failures have reached. */
export function remedyOf(context: ResidentContext): "retry" | "recreate" | "down" | undefined {
  if (faultOf(context) !== "berth") return undefined;
  const { recreateAfterFailures, downAfterFailures } = present(context.policy);
  if (context.ownFailures >= downAfterFailures) return "down";
  return context.ownFailures === recreateAfterFailures ? "recreate" : "retry";
}

function isSlowed({ repositoryFailures, policy }: ResidentContext): boolean {
  return repositoryFailures >= present(policy).slowAfterFailures;
}

/** Whether a glance has found the head that keeps failing, before the slow cycle is due. */
export function isKnownBroken(context: ResidentContext, plan: Plan): boolean {
  const { isGlance, checkedAt, plannedAt, policy } = context;
  const isDue = checkedAt - plannedAt >= present(policy).slowRefreshIntervalMs;
  return isGlance && isSlowed(context) && !isDue && isSamePlan(plan, context.plan);
}

/** When a resting resident next refreshes; for a cold repository, when its snapshot goes. */
export function nextCycleAt(context: ResidentContext): number {
  const { checkedAt, usedAt, ownFailures } = context;
  const policy = present(context.policy);
  if (present(context.repository).residents === 0) return usedAt + policy.residentIdleMs;
  if (remedyOf(context)) return checkedAt + ownFailures * policy.retryDelayMs;
  const isSlow = isSlowed(context) || checkedAt - usedAt >= policy.residentIdleMs;
  return checkedAt + (isSlow ? policy.slowRefreshIntervalMs : policy.refreshIntervalMs);
}

export function isStale({ checkedAt, policy }: ResidentContext, now: number): boolean {
  return now - checkedAt > present(policy).refreshIntervalMs;
}

export function rebuildsOfLastDay({ rebuiltAt }: ResidentContext, now: number): number[] {
  return rebuiltAt.filter((at) => at + dayMs > now);
}

/**
 * From when a resident that is down may rebuild itself. Never, if its very first build failed by
 * no fault of Berth's: that is for the admin, who has just been told.
 */
export function mayRebuildAt(context: ResidentContext): number | null {
  const { rebuildsPerDay } = present(context.policy);
  if (rebuildsPerDay === 0 || !(context.hasServed || faultOf(context) === "berth")) return null;
  const oldestCounted = context.rebuiltAt.at(-rebuildsPerDay);
  return oldestCounted === undefined ? 0 : oldestCounted + dayMs;
}

/** A forge or a head needs longer to recover than Berth does, and the day has few rebuilds. */
export function nextRebuildAt(context: ResidentContext): number | null {
  const { retryDelayMs, refreshIntervalMs } = present(context.policy);
  const pauseMs = faultOf(context) === "berth" ? retryDelayMs : refreshIntervalMs;
  const earliest = mayRebuildAt(context);
  return earliest === null ? null : Math.max(earliest, context.checkedAt + pauseMs);
}

export function provisioningTimeout({ repository }: ResidentContext): Failure {
  const seconds = present(repository).provisioningTimeoutMs / 1000;
  const message = `Clone, install and build took more than ${seconds} s. Raise provisioningTimeoutMs.`;
  return { code: "provisioning-timeout", message };
}

export function stall({ policy }: ResidentContext): Failure {
  const seconds = present(policy).residentStepDeadlineMs / 1000;
  const message = `One of Berth's own steps took more than ${seconds} s. Run \`berth doctor\`.`;
  return { code: "step-timeout", message };
}
