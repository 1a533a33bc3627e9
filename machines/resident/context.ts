import type { Failure } from "../../actors/error.ts";
import type { Plan, Repository, Snapshot } from "../repository.ts";

/** The server's settings that a resident's chart follows. */
export interface ResidentPolicy {
  refreshIntervalMs: number;
  slowRefreshIntervalMs: number;
  residentIdleMs: number;
  keptSnapshots: number;
  slowAfterFailures: number;
  retryDelayMs: number;
  recreateAfterFailures: number;
  downAfterFailures: number;
  rebuildsPerDay: number;
  residentStepDeadlineMs: number;
}

export interface ReleasedThread {
  threadKey: string;
  salvaged?: string;
}

/** Why every thread of a resident is released. */
export type Departure = "offboard" | "evict" | "reset";

/** Only the registry sends this, so a resident's record never disagrees with the cap. */
export interface Register {
  type: "register";
  repository: Repository;
  policy: ResidentPolicy;
  revision: number;
}

export type ResidentEvent =
  | Register
  | { type: Departure }
  | { type: "rebuild" | "refresh" | "recreate" }
  | { type: "configure"; policy: ResidentPolicy }
  /** A thread or an op has used the repository. */
  | { type: "used" }
  /** One of them needs a snapshot, which a cold repository lacks. */
  | { type: "demand" }
  /** The snapshot's files are not on disk. */
  | { type: "lost" }
  /** The registry has dropped the repository. */
  | { type: "vacated" }
  | { type: "forceDown"; failure: Failure }
  /** Raised by the refresh cycle, for the regions beside it. */
  | { type: "fetched" };

export interface ResidentContext {
  repository: Repository | null;
  policy: ResidentPolicy | null;
  /** Of the registry, when it last wrote `repository`. */
  revision: number;
  /** The head that is being built, or that failed to. */
  plan: Plan | null;
  plannedAt: number;
  snapshot: Snapshot | null;
  /** The snapshots before it that are still kept, newest first. */
  earlier: Snapshot[];
  /** The snapshot whose archive is being written, or was last. */
  archived: Snapshot | null;
  archiveFailure: Failure | null;
  /** Why it is degraded or down. */
  failure: Failure | null;
  /** Cycles in a row that failed in the repository's own commands. */
  repositoryFailures: number;
  /** Cycles in a row that failed in Berth's own steps. */
  ownFailures: number;
  /** When it rebuilt itself, within the last day. */
  rebuiltAt: number[];
  hasServed: boolean;
  usedAt: number;
  /** When the last cycle began. */
  checkedAt: number;
  /** Whether that cycle only looks for a new head, and leaves a broken one alone. */
  isGlance: boolean;
  /** A refresh was asked for during a cycle, whose fetch may have come too early. */
  isRefreshWanted: boolean;
  departure: Departure | null;
  /** How the last offboard or reset went. */
  departed: { released: ReleasedThread[]; failure?: Failure };
}

export const absent: ResidentContext = {
  repository: null,
  policy: null,
  revision: 0,
  plan: null,
  plannedAt: 0,
  snapshot: null,
  earlier: [],
  archived: null,
  archiveFailure: null,
  failure: null,
  repositoryFailures: 0,
  ownFailures: 0,
  rebuiltAt: [],
  hasServed: false,
  usedAt: 0,
  checkedAt: 0,
  isGlance: false,
  isRefreshWanted: false,
  departure: null,
  departed: { released: [] },
};

/** Whether building `plan` would give what `built` gave. */
export function isSamePlan(plan: Plan, built: Plan | null): boolean {
  const essence = ({ ref, sha, lockfileHash, commands, tool }: Plan): string =>
    JSON.stringify([ref, sha, lockfileHash, tool, Object.entries(commands).sort()]);
  return built !== null && essence(plan) === essence(built);
}
