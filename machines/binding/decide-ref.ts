import type { AttachRequest, Bound } from "./decide-attach.ts";

/** A branch that the thread pushed, and the pull request that it heads. */
export interface OwnBranch {
  ref: string;
  pr?: number;
  /** Where the thread's last push through the git door left it, if that went, and if it did not. */
  tips?: string[];
  /** The outcome of its first push is unknown, so it is the thread's only at one of `tips`. */
  isPending?: boolean;
}

export interface RefMove {
  from: string;
  to: string;
  pr?: number;
}

/** The ref that an attach goes to, and how it came to. */
export interface RefChoice {
  ref: string;
  boundBy: Bound["boundBy"];
  rebound?: RefMove;
  returned?: RefMove;
  rebindRefused?: { to: string; pr: number; reason: keyof typeof refusals; why: string };
}

/** The repository's branches. */
export interface Branches {
  defaultRef: string;
  names: { has(ref: string): boolean };
  /** They were fetched for this attach. Only then does a missing one count as deleted. */
  areFresh: boolean;
}

const refusals = {
  "named-ref": "Somebody named the thread's branch, so it moves only when another is named.",
  "already-rebound": "The thread is on the branch of another of its pull requests.",
  "branch-absent": "The thread did not report that branch as `pushed`, or it no longer exists.",
};

export const maxOwnBranches = 50;

export function withPushed(own: OwnBranch[], pushed: OwnBranch[]): OwnBranch[] {
  const all = [...own, ...pushed];
  const latest = all.filter(({ ref }, at) => all.findLastIndex((next) => next.ref === ref) === at);
  return latest.slice(-maxOwnBranches);
}

/** Whether the choice depends on what the forge has now, and not only on the mirror. */
export function needsFetch(bound: Bound, request: AttachRequest, branches: Branches): boolean {
  const { defaultRef, names } = branches;
  if (!bound.ref || (isNamed(request) && request.refHint !== bound.ref)) return false;
  const wanted = request.ownPr?.ref;
  if (wanted && ownBranch(bound, wanted) && !names.has(wanted)) return true;
  if (!mayReturn(bound, defaultRef)) return false;
  return ownBranch(bound, bound.ref) !== undefined || !names.has(bound.ref);
}

/** Null if neither the thread nor the attach names a ref. */
export function decideRef(
  bound: Bound,
  request: AttachRequest,
  branches: Branches,
): RefChoice | null {
  const { refHint, ownPr } = request;
  if (!bound.ref) {
    const ref = refHint ?? ownPr?.ref;
    const isDefault = request.refByDefault && ref === branches.defaultRef;
    return ref ? { ref, boundBy: isDefault ? "default" : "name" } : null;
  }

  const current = standing(bound, bound.ref, request, branches);
  if (!ownPr || ownPr.ref === current.ref) return current;
  const move = { to: ownPr.ref, pr: ownPr.number };
  const refuse = (reason: keyof typeof refusals): RefChoice => ({
    ...current,
    rebindRefused: { ...move, reason, why: refusals[reason] },
  });
  if (current.boundBy === "name") return refuse("named-ref");
  if (bound.rebound && !current.returned) return refuse("already-rebound");
  if (!ownBranch(bound, move.to) || !branches.names.has(move.to)) return refuse("branch-absent");
  return { ...current, ref: move.to, rebound: { from: current.ref, ...move } };
}

/** Where the thread is before its pull request is considered. */
function standing(
  bound: Bound,
  ref: string,
  request: AttachRequest,
  { defaultRef, names, areFresh }: Branches,
): RefChoice {
  if (isNamed(request) && request.refHint !== ref) return { ref: request.refHint, boundBy: "name" };
  if (areFresh && !names.has(ref) && mayReturn(bound, defaultRef)) {
    const pr = bound.rebound?.pr ?? ownBranch(bound, ref)?.pr;
    return { ref: defaultRef, boundBy: "default", returned: { from: ref, to: defaultRef, pr } };
  }
  return { ref, boundBy: isNamed(request) ? "name" : bound.boundBy };
}

/** A branch that somebody else made and named is never swapped for the default unasked. */
function mayReturn(bound: Bound, defaultRef: string): boolean {
  if (!bound.ref || bound.ref === defaultRef) return false;
  const wasDefault = bound.boundBy === "default" && !bound.workspace;
  return wasDefault || bound.rebound !== null || ownBranch(bound, bound.ref) !== undefined;
}

/** A hint that only repeats `ownPr`, or is a fallback, names nothing. */
function isNamed(request: AttachRequest): request is AttachRequest & { refHint: string } {
  const { refHint, refByDefault, ownPr } = request;
  return refHint !== undefined && !refByDefault && refHint !== ownPr?.ref;
}

function ownBranch({ ownBranches }: Bound, ref: string): OwnBranch | undefined {
  return ownBranches.find((branch) => branch.ref === ref && !branch.isPending);
}
