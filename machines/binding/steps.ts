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
  decideRemoval,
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
};

export const attachOf = (context: BindingContext): Attach => present(context.call) as Attach;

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
  return decideRemoval(removalOf(context), context, present(context.sighting), turnTime());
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
};
