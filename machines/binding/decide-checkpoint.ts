import type { Failure } from "../../actors/error.ts";
import type { Workspace } from "../repository.ts";

/** A copy of a workspace's layer, under a claim of its own. */
export interface Checkpoint {
  id: string;
  name?: string;
  createdAt: string;
  bytes: number;
  /** A rollback made it, of the state that it replaced. */
  isUndo: boolean;
  callId?: string;
  /** What may change in a workspace's record while it has checkpoints. Its snapshot may not. */
  state: Pick<Workspace, "sha" | "lowers" | "recipe" | "installed">;
}

/** What a binding remembers of its workspace's past. */
export interface History {
  /** Oldest first. */
  checkpoints: Checkpoint[];
  /** The latest rollback, and the checkpoint of what it replaced. */
  rollback: { callId?: string; to: string; undo?: string } | null;
}

export const noHistory: History = { checkpoints: [], rollback: null };

export interface Copying {
  /** Random. It names the checkpoint, if this call makes one. */
  id: string;
  /** The caller's name for this call, by which a repeat is known. */
  callId?: string;
  maxCheckpoints: number;
}

/** `checkpoint` is an id or a name. */
export type CheckpointCall =
  | (Copying & { type: "checkpoint"; name?: string })
  | (Copying & { type: "rollback"; checkpoint: string; force: boolean; discard: boolean })
  | { type: "removeCheckpoint"; checkpoint: string };

export type CheckpointDecision =
  | { kind: "refuse"; failure: Failure }
  /** Nothing is left to do: the call is a repeat. */
  | { kind: "done" }
  | { kind: CheckpointCall["type"] };

export function decideCheckpoint(history: History, call: CheckpointCall): CheckpointDecision {
  const { checkpoints, rollback } = history;
  if (call.type === "removeCheckpoint") {
    return { kind: findCheckpoint(history, call.checkpoint) ? call.type : "done" };
  }
  const earlier = call.type === "rollback" ? [rollback] : checkpoints;
  if (call.callId && earlier.some((made) => made?.callId === call.callId)) return { kind: "done" };

  if (call.type === "rollback" && !findCheckpoint(history, call.checkpoint)) {
    return { kind: "refuse", failure: unknownCheckpoint(call.checkpoint) };
  }
  if (call.type === "checkpoint" && call.name && findCheckpoint(history, call.name)) {
    const message = `This thread has a checkpoint "${call.name}". Remove it, or choose another name.`;
    return { kind: "refuse", failure: { code: "checkpoint-exists", message } };
  }
  const addsOne = call.type === "checkpoint" || !call.discard;
  if (addsOne && checkpoints.length >= call.maxCheckpoints) {
    const problem = `This thread has ${checkpoints.length} checkpoints, and maxCheckpoints allows no more.`;
    const advice =
      call.type === "rollback"
        ? "A rollback keeps what it replaces as one. Remove one, or roll back with `discard`."
        : "Remove one.";
    const failure = { code: "too-many-checkpoints", message: `${problem} ${advice}` };
    return { kind: "refuse", failure };
  }
  return { kind: call.type };
}

export function findCheckpoint({ checkpoints }: History, wanted: string): Checkpoint | undefined {
  return checkpoints.find(({ id, name }) => id === wanted || name === wanted);
}

export function unknownCheckpoint(wanted: string): Failure {
  const message = `This thread's workspace has no checkpoint "${wanted}". \`berth checkpoint list\` shows those that it has, and \`berth salvage list\` those of its earlier workspaces.`;
  return { code: "unknown-checkpoint", message };
}

/** The record of the copy that a call has just made. */
export function newCheckpoint(
  call: Extract<CheckpointCall, Copying>,
  { sha, lowers, recipe, installed }: Workspace,
  bytes: number,
  now: number,
): Checkpoint {
  return {
    id: call.id,
    ...(call.type === "checkpoint" && { name: call.name, callId: call.callId }),
    createdAt: new Date(now).toISOString(),
    bytes,
    isUndo: call.type === "rollback",
    state: { sha, lowers, recipe, installed },
  };
}

/** A checkpoint is a workspace that nobody is in, so it can be copied and salvaged like one. */
export function workspaceAt(workspace: Workspace, { id, state }: Checkpoint): Workspace {
  return { ...workspace, ...state, id };
}
