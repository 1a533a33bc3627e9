import type { Failure } from "../actors/error.ts";
import type { AttachRequest, Bound } from "./decide-attach.ts";
import type { Recipe, Repository, Salvage, Snapshot, Tip, Workspace } from "./repository.ts";

export interface Attach {
  type: "attach";
  /** Random. It names the workspace, if this attach makes one. */
  id: string;
  request: AttachRequest;
  /** Where the workspace should be; null if an existing one stays where it is. */
  target: Tip | null;
  repository: Repository;
  snapshot: Snapshot;
}

export interface Detach {
  type: "detach";
  force?: boolean;
}

export type BindingEvent =
  | Attach
  | Detach
  | { type: "fence"; fence: number }
  /** Ends a long attach, which a forced detach would otherwise wait for. */
  | { type: "interrupt" };

/** How the latest attach or detach went. */
export interface Outcome {
  failure?: Failure;
  /** Of an install that a restore went on without. */
  installFailure?: Failure;
  salvage?: Salvage;
  recreated?: boolean;
}

export interface BindingContext extends Bound {
  resource: string;
  threadKey: string;
  /** The attach or detach under way. */
  call: Attach | Detach | null;
  outcome: Outcome;
  /** The id of the thread's latest salvage. */
  salvaged: string | null;
}

/** What the runner needs to move a workspace. */
export interface Move {
  workspace: Workspace;
  target: Tip;
}

export type Moved = Tip & { recipe: Recipe };

export function bindingId(resource: string, threadKey: string): string {
  return `${resource} ${threadKey}`;
}

/** A workspace as it is claimed: the snapshot, and nothing more. */
export function newWorkspace({ id, repository, snapshot, request }: Attach): Workspace {
  const { ref, sha, lockfileHash, commands, tool } = snapshot;
  return {
    id,
    repository,
    snapshot,
    lowers: snapshot.lowers,
    ref,
    sha,
    recipe: { lockfileHash, commands, tool },
    installed: lockfileHash,
    readonly: request.readonly ?? false,
    isRestored: request.restore !== undefined,
  };
}

export function isAt(workspace: Tip, target: Tip | null): boolean {
  return !target || (workspace.ref === target.ref && workspace.sha === target.sha);
}

export function needsInstall({ recipe, installed }: Workspace): boolean {
  return "install" in recipe.commands && installed !== recipe.lockfileHash;
}
