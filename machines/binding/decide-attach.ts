import type { Failure } from "../../actors/error.ts";
import type { Workspace } from "../repository.ts";
import type { OwnBranch, RefMove } from "./decide-ref.ts";
import type { Run } from "./decide-removal.ts";

export interface Caller {
  runId?: string;
  fence?: number;
}

export interface AttachRequest extends Caller {
  refHint?: string;
  refByDefault?: boolean;
  ownPr?: { number: number; ref: string };
  readonly?: boolean;
  reuse?: boolean;
  restore?: string;
}

/** What a binding remembers of its thread. */
export interface Bound {
  ref: string | null;
  /** `default` if nobody chose the ref. Only such a thread follows its own pull request. */
  boundBy: "default" | "name";
  /** The move that put it on its ref, if one did. */
  rebound: RefMove | null;
  ownBranches: OwnBranch[];
  run: Run | null;
  fence: number | null;
  workspace: Workspace | null;
}

export const unbound: Bound = {
  ref: null,
  boundBy: "name",
  rebound: null,
  ownBranches: [],
  run: null,
  fence: null,
  workspace: null,
};

export type AttachDecision =
  | { kind: "refuse"; failure: Failure }
  /** Hand over the workspace untouched. */
  | { kind: "reuse" }
  /** Keep the workspace, and bring it to the ref's tip if it is clean. */
  | { kind: "keep"; ref: string }
  /** Make a new workspace, after salvaging any old one. */
  | { kind: "create"; ref: string }
  | { kind: "restore"; salvageId: string; ref?: string };

export function staleFence({ fence: seen }: Bound, { fence }: Caller): Failure | undefined {
  if (fence === undefined || seen === null || fence >= seen) return undefined;
  return {
    code: "stale-fence",
    message: `This thread has seen fence ${seen}, so the run with fence ${fence} is over. Stop it.`,
  };
}

export function decideAttach(
  bound: Bound,
  request: AttachRequest,
  defaultRef: string,
): AttachDecision {
  const stale = staleFence(bound, request);
  if (stale) return { kind: "refuse", failure: stale };
  if (request.restore && request.reuse) {
    return refuse("bad-request", "`restore` makes a new workspace. Send it without `reuse`.");
  }
  if (request.restore) {
    const ref = request.refByDefault ? undefined : request.refHint;
    return { kind: "restore", salvageId: request.restore, ref };
  }

  const { workspace } = bound;
  const ref = request.refByDefault
    ? (bound.ref ?? request.refHint)
    : (request.refHint ?? bound.ref);
  const isSameRef = workspace !== null && workspace.ref === ref;

  if (request.reuse) {
    const isSameMode = (request.readonly ?? workspace?.readonly) === workspace?.readonly;
    if (isSameRef && isSameMode) return { kind: "reuse" };
    const message = "This thread has no workspace of that ref and mode. Attach without `reuse`.";
    return refuse("needs-recreate", message, { needs: "recreate" });
  }
  if (!ref) {
    const message = `A thread's first attach names its branch. Send refHint, such as "${defaultRef}".`;
    return refuse("needs-ref", message, { needs: "ref", defaultRef });
  }
  const isSameRun = request.runId === undefined || request.runId === bound.run?.id;
  const isSameMode = workspace?.readonly === (request.readonly ?? false);
  return { kind: isSameRef && isSameRun && isSameMode ? "keep" : "create", ref };
}

function refuse(code: string, message: string, details?: Failure["details"]): AttachDecision {
  return { kind: "refuse", failure: { code, message, details } };
}
