import { step, turnTime } from "../../actors/index.ts";
import { present } from "../narrowing.ts";
import { type Salvage, untimed, type Workspace } from "../repository.ts";
import type {
  Attach,
  BindingContext,
  BindingEvent,
  Installed,
  Move,
  Moved,
  Thread,
} from "./context.ts";
import { type AttachDecision, decideAttach } from "./decide-attach.ts";
import {
  type Checkpoint,
  type CheckpointCall,
  findCheckpoint,
  workspaceAt,
} from "./decide-checkpoint.ts";
import {
  decideRemoval,
  holdsWork,
  isForced,
  type Policy,
  type Removal,
  type Sighting,
  type Verdict,
} from "./decide-removal.ts";
import type { StopDecision, Urgency } from "./decide-stop.ts";

export interface Held extends Thread {
  workspace: Workspace;
}

export interface Release extends Held {
  /** Ends the commands that still run. Without it they fail the step, as `workspace-busy`. */
  force: boolean;
  /** Any work fails the step, as `holds-work`. */
  ifClean: boolean;
  /** Given if `workspace` is a checkpoint: its name, or else its id. */
  checkpoint?: string;
}

export interface Halt {
  workspace: Workspace;
  /** As in a `Release`. */
  force: boolean;
}

export interface Copy {
  workspace: Workspace;
  /** The claim that gets the copy. */
  id: string;
  /** The copy is on the disk, and not only in its cache, when the step ends. */
  isDurable: boolean;
}

export interface Rollback {
  workspace: Workspace;
  to: Workspace;
}

export interface Rest extends Held {
  urgency: Urgency;
  usedAt: number;
}

/** What the binding cannot know by itself. */
export interface News {
  /** The last call that this generation saw. */
  usedAt: number | null;
  policy: Policy;
}

const minutes = (count: number): { timeoutMs: number } => ({ timeoutMs: count * 60_000 });

export const bindingSteps = {
  claimLayer: step<Workspace, void>(minutes(5)),
  emptyLayer: step<Workspace, void>(untimed),
  checkOut: step<Move, Moved>(untimed),
  advance: step<Move, Moved | null>(untimed),
  install: step<Workspace, Installed>(untimed),
  restore: step<{ workspace: Workspace; salvageId: string }, void>(untimed),
  stopSandbox: step<Rest, News & { decision: StopDecision }>(minutes(1)),
  awaitTurn: step<void, void>({ concurrency: 1 }),
  inspect: step<Held & { isForced: boolean }, News & Sighting>({ ...minutes(1), attempts: 1 }),
  salvage: step<Release, Salvage | null>({ ...minutes(60), attempts: 1 }),
  removeLayer: step<Workspace, void>(minutes(10)),
  adoptCopy: step<{ workspace: Workspace; seed: string }, void>(untimed),
  halt: step<Halt, void>(minutes(5)),
  copyLayer: step<Copy, { bytes: number }>(minutes(60)),
  rollBack: step<Rollback, void>(untimed),
  reopen: step<Workspace, void>(minutes(1)),
  salvageCheckpoints: step<Held & { checkpoints: Checkpoint[] }, string[]>({
    ...untimed,
    attempts: 1,
  }),
  removeCheckpoints: step<string[], void>(minutes(10)),
};

export const attachOf = (context: BindingContext): Attach => present(context.call) as Attach;

export function callOf<Type extends CheckpointCall["type"]>(
  context: BindingContext,
): Extract<CheckpointCall, { type: Type }> {
  return present(context.call) as Extract<CheckpointCall, { type: Type }>;
}

/** The checkpoint that the call under way names. */
export function checkpointOf(context: BindingContext): Checkpoint {
  const { checkpoint } = callOf<"rollback" | "removeCheckpoint">(context);
  return present(findCheckpoint(context, checkpoint));
}

/** The checkpoint that the call removes, or else the copy that it could not make. */
export function droppedBy(context: BindingContext): string {
  const call = callOf(context);
  return call.type === "removeCheckpoint" ? checkpointOf(context).id : call.id;
}

export function decisionOf(context: BindingContext): AttachDecision {
  const { request, defaultRef } = attachOf(context);
  return decideAttach(context, request, defaultRef);
}

export function removalOf(context: BindingContext): Removal {
  const call = present(context.call);
  if (call.type === "evict") return call.removal;
  if (call.type === "detach") return { cause: "detach", force: call.force, runId: call.runId };
  // A higher fence that arrives meanwhile must not turn a renewal into a replacement.
  const { kind } = decisionOf({ ...context, fence: null });
  return { cause: kind === "keep" ? "renew" : "replace" };
}

export function verdictOf(context: BindingContext): Verdict {
  const verdict = decideRemoval(removalOf(context), context, present(context.sighting), turnTime());
  // A checkpoint is work, however clean the workspace is now.
  const isUnclean = verdict.kind === "salvage" && verdict.ifClean && context.checkpoints.length > 0;
  return isUnclean ? { kind: "keep", failure: holdsWork } : verdict;
}

type Args = { context: BindingContext };

function held({ resource, threadKey, workspace }: BindingContext): Held {
  return { resource, threadKey, workspace: present(workspace) };
}

/** The steps' inputs. */
export const inputs = {
  workspace: ({ context }: Args): Workspace => present(context.workspace),
  move: ({ context }: Args): Move => ({
    workspace: present(context.workspace),
    target: present(attachOf(context).target),
  }),
  restore: ({ context }: Args): { workspace: Workspace; salvageId: string } => ({
    workspace: present(context.workspace),
    salvageId: present(attachOf(context).request.restore),
  }),
  rest: ({ context, event }: Args & { event: BindingEvent }): Rest => ({
    ...held(context),
    urgency: event.type === "rest" ? event.urgency : "idle",
    usedAt: context.usedAt,
  }),
  inspect: ({ context }: Args): Held & { isForced: boolean } => ({
    ...held(context),
    isForced: isForced(removalOf(context)),
  }),
  release: ({ context }: Args): Release => {
    const { force, ifClean } = verdictOf(context) as Extract<Verdict, { kind: "salvage" }>;
    return { ...held(context), force, ifClean };
  },
  adopt: ({ context }: Args): { workspace: Workspace; seed: string } => ({
    workspace: present(context.workspace),
    seed: present(attachOf(context).fork).seed,
  }),
  halt: ({ context }: Args): Halt => ({
    workspace: present(context.workspace),
    force: callOf<"rollback">(context).force,
  }),
  copy: ({ context }: Args): Copy => ({
    workspace: present(context.workspace),
    id: callOf<"checkpoint" | "rollback">(context).id,
    isDurable: true,
  }),
  rollBack({ context }: Args): Rollback {
    const workspace = present(context.workspace);
    return { workspace, to: workspaceAt(workspace, checkpointOf(context)) };
  },
  dropped: ({ context }: Args): string[] => [droppedBy(context)],
  checkpoints: ({ context }: Args): Held & { checkpoints: Checkpoint[] } => ({
    ...held(context),
    checkpoints: context.checkpoints,
  }),
  checkpointIds: ({ context }: Args): string[] => context.checkpoints.map(({ id }) => id),
};
