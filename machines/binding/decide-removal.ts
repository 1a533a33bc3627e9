import type { Failure } from "../../actors/error.ts";

/** How long a thread may leave things unused. */
export interface Policy {
  sandboxIdleMs: number;
  backgroundIdleMs: number;
  cleanIdleMs: number;
  ttlMs: number;
  retryMs: number;
}

/** A caller's run. It stays on record after its end, until another takes its place. */
export interface Run {
  id: string;
  /** Null until it has a deadline, or has ended. */
  endsAt: number | null;
}

/** What a binding knows of its workspace's use. */
export interface Tenancy {
  run: Run | null;
  usedAt: number;
  /** An admin's pretence that the last use was this much earlier. It shortens no run. */
  backdatedMs: number;
  /** A sweep found work in it, and it has not been used since. */
  holdsWork: boolean;
  /** Its thread detached, but the salvage failed. */
  isAbandoned: boolean;
  policy: Policy;
}

/** `background`: a process that outlived its command. `unknown`: the sandbox did not say. */
export type Activity = "quiet" | "background" | "busy" | "unknown";

/** What the host sees of a workspace. */
export interface Sighting {
  activity: Activity;
  /** Its layer is no longer on the disk. */
  isLost: boolean;
}

/** Who wants a workspace removed. */
export type Removal =
  | { cause: "detach"; force: boolean; runId?: string }
  /** The thread's attach wants another ref, mode or run. */
  | { cause: "replace" }
  /** The thread's attach finds a newer snapshot. */
  | { cause: "renew" }
  /** An admin offboards or resets the repository. */
  | { cause: "release" }
  | { cause: "merged" | "gone"; isOrdered: boolean }
  | { cause: "idle" | "disk-pressure" | "lost" };

export type Verdict =
  | { kind: "keep"; failure: Failure }
  /** Remove it once its work is saved. With `ifClean`, only if it holds none. */
  | { kind: "salvage"; force: boolean; ifClean: boolean }
  /** Nothing is left to save. */
  | { kind: "forget" };

const salvage = { kind: "salvage", force: false, ifClean: false } as const;

/** Precedes every removal of a workspace that a thread has had. */
export function decideRemoval(
  removal: Removal,
  tenancy: Tenancy,
  { activity, isLost }: Sighting,
  now: number,
): Verdict {
  const { run, policy } = tenancy;
  const isOwned = now < runEnd(tenancy);
  if (removal.cause === "detach" && isOwned && isOtherRun(run, removal.runId)) {
    return keep("run-held", `The run ${run?.id} has this workspace now, and only it may detach.`);
  }
  if (isLost) return { kind: "forget" };
  if (isForced(removal)) return { ...salvage, force: true };
  if (activity === "busy") return { kind: "keep", failure: stillRunning };
  if (activity === "unknown") {
    return keep("workspace-busy", "Its sandbox does not say what runs. Detach with `force`.");
  }
  if (removal.cause === "detach") return salvage;

  const idleMs = idleFor(tenancy, now);
  if (
    activity === "background" &&
    (removal.cause === "renew" || idleMs < policy.backgroundIdleMs)
  ) {
    return keep("background-process", "A process still runs in it.");
  }
  if (removal.cause === "renew") return { ...salvage, ifClean: true };
  if (isOwned) return keep("run-held", `The run ${run?.id} has not ended.`);
  if (tenancy.isAbandoned) return salvage;

  const recent = keep("recently-used", "Its thread may still be at work.");
  switch (removal.cause) {
    case "idle":
      if (idleMs >= policy.ttlMs) return salvage;
      if (tenancy.holdsWork) return { kind: "keep", failure: holdsWork };
      return idleMs >= policy.cleanIdleMs ? { ...salvage, ifClean: true } : recent;
    case "merged":
    case "gone":
      return removal.isOrdered || idleMs >= policy.sandboxIdleMs ? salvage : recent;
    case "disk-pressure":
      return idleMs >= policy.sandboxIdleMs ? salvage : recent;
    default:
      return keep("layer-present", "Its layer is on the disk.");
  }
}

export const stillRunning: Failure = {
  code: "workspace-busy",
  message: "A command is still running. Wait for it, or detach with `force`.",
};

export const holdsWork: Failure = {
  code: "holds-work",
  message: "It holds work, and has not been idle long enough for that.",
};

/** Whether the removal ends the commands that run. */
export function isForced(removal: Removal): boolean {
  const { cause } = removal;
  return cause === "detach" ? removal.force : cause === "replace" || cause === "release";
}

export function isOtherRun(run: Run | null, runId: string | undefined): boolean {
  return run !== null && runId !== undefined && runId !== run.id;
}

/** A run that never says when it ends is taken for dead after a whole TTL of silence. */
export function runEnd({ run, usedAt, policy }: Tenancy): number {
  return run ? (run.endsAt ?? usedAt + policy.ttlMs) : 0;
}

export function idleFor({ usedAt, backdatedMs }: Tenancy, now: number): number {
  return now - usedAt + backdatedMs;
}

/** How long until a sweep could remove the workspace, if nobody uses it. */
export function untilSweep(tenancy: Tenancy, now: number): number {
  const { ttlMs, cleanIdleMs } = tenancy.policy;
  const allowedMs = tenancy.holdsWork ? ttlMs : Math.min(cleanIdleMs, ttlMs);
  const leftMs = tenancy.isAbandoned ? 0 : allowedMs - idleFor(tenancy, now);
  return Math.max(leftMs, runEnd(tenancy) - now, 0);
}

/** Takes in a use that no event told of: commands and file calls commit nothing. */
export function seenInUse(tenancy: Tenancy, usedAt: number | null): Partial<Tenancy> {
  if (usedAt === null || usedAt <= tenancy.usedAt) return {};
  return { usedAt, backdatedMs: 0, holdsWork: false, isAbandoned: false };
}

function keep(code: string, message: string): Verdict {
  return { kind: "keep", failure: { code, message } };
}
