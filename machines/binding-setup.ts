import { assertEvent, assign, setup } from "xstate";
import { step } from "../actors/index.ts";
import {
  type Attach,
  type BindingContext,
  type BindingEvent,
  isAt,
  type Move,
  type Moved,
  needsInstall,
  newWorkspace,
} from "./binding-context.ts";
import { type AttachDecision, decideAttach } from "./decide-attach.ts";
import { failureOf, present } from "./narrowing.ts";
import { type Salvage, untimed, type Workspace } from "./repository.ts";

export interface Release {
  workspace: Workspace;
  threadKey: string;
  /** Ends the commands that still run. Without it they fail the step, as `workspace-busy`. */
  force: boolean;
}

type Args = { context: BindingContext };

const attachOf = (context: BindingContext): Attach => present(context.call) as Attach;

function decisionOf(context: BindingContext): AttachDecision {
  const { request, snapshot } = attachOf(context);
  return decideAttach(context, request, snapshot.ref);
}

function changed(context: BindingContext, change: Partial<Workspace>): Partial<BindingContext> {
  return { workspace: { ...present(context.workspace), ...change } };
}

export const bindingSteps = {
  claimLayer: step<Workspace, void>(),
  checkOut: step<Move, Moved>(),
  advance: step<Move, Moved | null>(),
  /** Answers the trees that the workspace sits on from now on. */
  install: step<Workspace, string[]>(untimed),
  restore: step<{ workspace: Workspace; salvageId: string }, void>(),
  salvage: step<Release, Salvage | null>(),
  removeLayer: step<Workspace, void>(),
};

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
  release: ({ context: { workspace, threadKey, call } }: Args): Release => ({
    workspace: present(workspace),
    threadKey,
    force: call?.type === "attach" || call?.force === true,
  }),
};

/** The steps, guards and actions that the binding's chart names. */
export const bindingSetup = setup({
  types: {
    context: {} as BindingContext,
    events: {} as BindingEvent,
    input: {} as { resource: string; threadKey: string },
  },
  actors: bindingSteps,
  guards: {
    isRefused: ({ context }) => decisionOf(context).kind === "refuse",
    isReuse: ({ context }) => decisionOf(context).kind === "reuse",
    isKept: ({ context }) => decisionOf(context).kind === "keep",
    hasWorkspace: ({ context }) => context.workspace !== null,
    isAtTarget: ({ context }) => isAt(present(context.workspace), attachOf(context).target),
    isInstalled: ({ context }) => !needsInstall(present(context.workspace)),
    isRestore: ({ context }) => attachOf(context).request.restore !== undefined,
    isAttach: ({ context }) => context.call?.type === "attach",
  },
  actions: {
    beginCall: assign(({ event }) => {
      assertEvent(event, ["attach", "detach"]);
      return { call: event, outcome: {} };
    }),
    endCall: assign({ call: null }),
    refuseAttach: assign(({ context }) => {
      const decision = decisionOf(context);
      return decision.kind === "refuse" ? { outcome: { failure: decision.failure } } : {};
    }),
    raiseFence: assign(({ context, event }) => {
      assertEvent(event, "fence");
      return { fence: Math.max(event.fence, context.fence ?? event.fence) };
    }),
    nameWorkspace: assign(({ context }) => ({
      workspace: newWorkspace(attachOf(context)),
      outcome: { ...context.outcome, recreated: true },
    })),
    recordMove: assign(({ context }, moved: Moved | null) => changed(context, moved ?? {})),
    forgetInstall: assign(({ context }) => changed(context, { installed: null })),
    recordInstall: assign(({ context }, lowers: string[]) =>
      changed(context, { lowers, installed: present(context.workspace).recipe.lockfileHash }),
    ),
    recordInstallFailure: assign(({ context, event }) => ({
      ...changed(context, { installed: null }),
      outcome: { ...context.outcome, installFailure: failureOf(event) },
    })),
    recordInterruption: assign(({ context }) => {
      const message = "A forced detach ended this attach. Attach again.";
      return { outcome: { ...context.outcome, failure: { code: "attach-interrupted", message } } };
    }),
    bind: assign(({ context }) => ({
      ref: present(context.workspace).ref,
      runId: attachOf(context).request.runId ?? context.runId,
    })),
    recordSalvage: assign((_, salvage: Salvage | null) =>
      salvage ? { outcome: { salvage }, salvaged: salvage.id } : {},
    ),
    recordFailure: assign(({ context, event }) => ({
      outcome: { ...context.outcome, failure: failureOf(event) },
    })),
    dropWorkspace: assign({ workspace: null, runId: null }),
  },
});
