import type { Failure } from "../../actors/error.ts";
import type { Recipe, Repository, Salvage, Snapshot, Tip, Workspace } from "../repository.ts";
import { type AttachRequest, type Bound, unbound } from "./decide-attach.ts";
import { type CheckpointCall, type History, noHistory } from "./decide-checkpoint.ts";
import type { OwnBranch, RefChoice } from "./decide-ref.ts";
import type { Policy, Removal, Sighting, Tenancy } from "./decide-removal.ts";
import type { Urgency } from "./decide-stop.ts";

export interface Thread {
  resource: string;
  threadKey: string;
}

/** What a new workspace is made from. */
export interface Serving {
  repository: Repository;
  snapshot: Snapshot;
}

export interface Attach {
  type: "attach";
  /** Random. It names the workspace, if this attach makes one. */
  id: string;
  /** The workspace that it was prepared for. If a sweep came between, it is not taken. */
  found: string | null;
  request: AttachRequest;
  choice: RefChoice | null;
  /** Where the workspace should be; null if an existing one stays where it is. */
  target: Tip | null;
  resident: number;
  defaultRef: string;
  /** Null if the resident serves nothing now, so that only an existing workspace will do. */
  serving: Serving | null;
  /** The new workspace is a copy of this one, and its files wait under the claim `seed`. */
  fork?: { workspace: Workspace; seed: string };
  policy: Policy;
}

export interface Detach {
  type: "detach";
  force: boolean;
  runId?: string;
  pushed: OwnBranch[];
}

/** A removal that the thread did not ask for. */
export interface Evict {
  type: "evict";
  workspaceId: string;
  removal: Removal;
}

export type BindingCall = Attach | Detach | Evict | CheckpointCall;

export type BindingEvent =
  | BindingCall
  | { type: "fence"; fence: number; runId?: string }
  | { type: "deadline"; runId: string; remainingMs: number }
  /** The git door makes branches for the thread, or the forge has refused them. */
  | { type: "branches"; own: OwnBranch[]; disowned: string[] }
  /** A call needs the sandbox. */
  | { type: "wake" }
  | { type: "rest"; urgency: Urgency }
  | { type: "backdate"; usedAt: number | null; ms: number }
  | { type: "purge" }
  /** Ends a long attach, which a forced detach would otherwise wait for. */
  | { type: "interrupt" };

/** Why a thread no longer has its workspace. */
export interface Eviction extends Tip {
  reason: Removal["cause"];
  at: string;
  salvaged?: string;
  salvagedCheckpoints?: string[];
}

/** How the latest call went. */
export interface Outcome {
  failure?: Failure;
  /** Of an install that a restore went on without. */
  installFailure?: Failure;
  /** Why a workspace that was kept could not be brought to its ref's tip. */
  advanceFailure?: Failure;
  salvage?: Salvage;
  /** The ids of the checkpoints that held work. Each is its salvage's id too. */
  salvagedCheckpoints?: string[];
  recreated?: boolean;
  /** What became of the workspace that the thread had before this attach. */
  eviction?: Eviction;
}

export interface BindingContext extends Thread, Bound, Tenancy, History {
  /** The thread's placement; null before its first workspace. */
  resident: number | null;
  /** The call under way. */
  call: BindingCall | null;
  /** What the removal under way found. */
  sighting: Sighting | null;
  outcome: Outcome;
  /** The id of the thread's latest salvage. */
  salvaged: string | null;
  /** Null while it has a workspace. */
  eviction: Eviction | null;
  /** No sweep comes sooner, so that one which fails does not spin. */
  retryAt: number;
  /** The snapshot that the workspace could not move to, since it held work. */
  passedOver: string | null;
}

/** What the runner needs to move a workspace. */
export interface Move {
  workspace: Workspace;
  target: Tip;
}

export type Moved = Tip & { recipe: Recipe };

/** The recipe that an install followed, and the trees that the workspace sits on from then on. */
export type Installed = Pick<Workspace, "recipe" | "lowers">;

export function bindingId(resource: string, threadKey: string): string {
  return `${resource} ${threadKey}`;
}

export function newBinding({ resource, threadKey }: Thread): BindingContext {
  return {
    resource,
    threadKey,
    ...unbound,
    ...noHistory,
    resident: null,
    usedAt: 0,
    backdatedMs: 0,
    holdsWork: false,
    isAbandoned: false,
    // The first attach brings the real one.
    policy: { sandboxIdleMs: 0, backgroundIdleMs: 0, cleanIdleMs: 0, ttlMs: 0, retryMs: 0 },
    call: null,
    sighting: null,
    outcome: {},
    salvaged: null,
    eviction: null,
    retryAt: 0,
    passedOver: null,
  };
}

/** A workspace as it is claimed: the snapshot, and nothing more. */
export function newWorkspace(
  id: string,
  { repository, snapshot }: Serving,
  request: AttachRequest = {},
): Workspace {
  const { id: _, lowers, createdAt: __, cold, ref, sha, ...recipe } = snapshot;
  return {
    id,
    repository,
    snapshot,
    lowers,
    ref,
    sha,
    recipe,
    installed: cold ? null : recipe.lockfileHash,
    readonly: request.readonly ?? false,
    isRestored: request.restore !== undefined,
  };
}

/** The ids of the layers that a binding answers for, with a copy that it may be making. */
export function claimsOf({ workspace, checkpoints, call }: BindingContext): string[] {
  const copy = call?.type === "checkpoint" || call?.type === "rollback" ? call : [];
  return [workspace ?? [], checkpoints, copy].flat().map(({ id }) => id);
}

export function isAt(workspace: Tip, target: Tip | null): boolean {
  return !target || (workspace.ref === target.ref && workspace.sha === target.sha);
}

export function needsInstall({ recipe, installed }: Workspace): boolean {
  return installed !== recipe.lockfileHash;
}

/** Whether the thread has yet to learn of it, since it did not ask for it. */
export function isNews(eviction: Eviction | null): eviction is Eviction {
  return eviction !== null && eviction.reason !== "detach" && eviction.reason !== "replace";
}

/** What a caller may rely on in a workspace. */
export function readiness({ recipe, installed, snapshot, sha, isRestored }: Workspace): {
  reconciled: boolean;
  deps: "none" | "snapshot" | "reconcile";
  built: boolean;
} {
  const hasDependencies = "install" in recipe.commands && installed !== null;
  const reconciled = hasDependencies && installed !== snapshot.lockfileHash;
  const deps = reconciled ? "reconcile" : hasDependencies ? "snapshot" : "none";
  const isSameRecipe =
    !snapshot.cold &&
    recipe.lockfileHash === snapshot.lockfileHash &&
    recipe.commands.build === snapshot.commands.build;
  return { reconciled, deps, built: sha === snapshot.sha && isSameRecipe && !isRestored };
}

/** A workspace with its repository's record as it is now, but for what its trees were made on. */
export function reconfigured(workspace: Workspace, current: Repository): Workspace {
  const { edition, rootFileSystem } = workspace.repository;
  return { ...workspace, repository: { ...current, edition, rootFileSystem } };
}
