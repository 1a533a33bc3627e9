import { assertEvent, assign, setup } from "xstate";
import { turnTime } from "../../actors/index.ts";
import { failureOf, present } from "../narrowing.ts";
import type { Salvage, Workspace } from "../repository.ts";
import {
  type BindingContext,
  type BindingEvent,
  type Installed,
  isAt,
  isNews,
  type Moved,
  needsInstall,
  newBinding,
  newWorkspace,
  type Thread,
} from "./context.ts";
import {
  type CheckpointCall,
  decideCheckpoint,
  newCheckpoint,
  noHistory,
} from "./decide-checkpoint.ts";
import { withPushed } from "./decide-ref.ts";
import {
  holdsWork,
  isOtherRun,
  type Run,
  runEnd,
  type Sighting,
  seenInUse,
  untilSweep,
} from "./decide-removal.ts";
import type { StopDecision } from "./decide-stop.ts";
import {
  attachOf,
  bindingSteps,
  callOf,
  checkpointOf,
  decisionOf,
  droppedBy,
  type News,
  removalOf,
  verdictOf,
} from "./steps.ts";

/** The shortest TTL that a repository can have, so that a sleeping binding never misses a new one. */
const longestSleepMs = 24 * 60 * 60_000;

/** Each has a time limit of its own, which should come first: it names the cause. */
const commandsPerAttach = 4;
const bootMs = 5 * 60_000;

type Change = Partial<BindingContext>;

function changed(context: BindingContext, change: Partial<Workspace>): Change {
  return { workspace: { ...present(context.workspace), ...change } };
}

function failed(context: BindingContext, code: string, message: string): Change {
  return { outcome: { ...context.outcome, failure: { code, message } } };
}

function ended(run: Run | null): Run | null {
  return run && { ...run, endsAt: Math.min(run.endsAt ?? turnTime(), turnTime()) };
}

function runAfterAttach(context: BindingContext): Run | null {
  const { runId } = attachOf(context).request;
  if (runId === undefined) return context.outcome.recreated ? null : context.run;
  const goesOn = runId === context.run?.id && turnTime() < runEnd(context);
  return goesOn ? context.run : { id: runId, endsAt: null };
}

/** The steps, guards, delays and actions that the binding's chart names. */
export const bindingSetup = setup({
  types: {
    context: {} as BindingContext,
    events: {} as BindingEvent,
    input: {} as Thread,
  },
  actors: bindingSteps,
  delays: {
    sandboxIdle: ({ context }) => context.usedAt + context.policy.sandboxIdleMs - turnTime(),
    lookAgain: ({ context }) => context.policy.sandboxIdleMs,
    sweepDue: ({ context }) =>
      Math.max(
        Math.min(untilSweep(context, turnTime()), longestSleepMs),
        context.retryAt - turnTime(),
      ),
    attachDeadline: ({ context }) => {
      const { repository } = attachOf(context).serving ?? present(context.workspace);
      return commandsPerAttach * repository.provisioningTimeoutMs + bootMs;
    },
  },
  guards: {
    isAsFound: ({ context, event }) =>
      event.type === "attach" && event.found === (context.workspace?.id ?? null),
    isThisWorkspace: ({ context, event }) =>
      event.type === "evict" && event.workspaceId === context.workspace?.id,
    isThisRun: ({ context, event }) =>
      event.type === "deadline" && !isOtherRun(context.run, event.runId),
    isFork: ({ context }) => attachOf(context).fork !== undefined,
    isRefused: ({ context }) => decisionOf(context).kind === "refuse",
    isReuse: ({ context }) => decisionOf(context).kind === "reuse",
    isKept: ({ context }) => decisionOf(context).kind === "keep",
    hasNewerSnapshot: ({ context }) => {
      const { serving, target } = attachOf(context);
      if (decisionOf(context).kind !== "keep" || !serving) return false;
      const { id, sha } = serving.snapshot;
      return (
        sha === target?.sha && id !== context.workspace?.snapshot.id && id !== context.passedOver
      );
    },
    hasWorkspace: ({ context }) => context.workspace !== null,
    isAtTarget: ({ context }) => isAt(present(context.workspace), attachOf(context).target),
    isInstalled: ({ context }) => !needsInstall(present(context.workspace)),
    isRestore: ({ context }) => attachOf(context).request.restore !== undefined,
    isCold: ({ context }) => present(context.workspace).snapshot.cold !== undefined,
    isTipsFault: ({ event }) =>
      /^(source-refused|submodule-failed|lfs-failed|bad-manifest)$/.test(failureOf(event).code),
    canCreate: ({ context: { call } }) => call?.type === "attach" && call.serving !== null,
    isRenewal: ({ context }) => removalOf(context).cause === "renew",
    mustKeep: ({ context }) => verdictOf(context).kind === "keep",
    isLost: ({ context }) => verdictOf(context).kind === "forget",
    hasCheckpoints: ({ context }) => context.checkpoints.length > 0,
    mayDo: ({ context }, type: CheckpointCall["type"]) =>
      decideCheckpoint(context, callOf(context)).kind === type,
    isRollback: ({ context }) => context.call?.type === "rollback",
    isDiscard: ({ context }) => callOf<"rollback">(context).discard,
    decided: (_, { decision, is }: { decision: StopDecision; is: StopDecision }) => decision === is,
  },
  actions: {
    beginCall: assign(({ event }) => {
      assertEvent(event, [
        "attach",
        "detach",
        "evict",
        "checkpoint",
        "rollback",
        "removeCheckpoint",
      ]);
      return { call: event, outcome: {} };
    }),
    beginSweep: assign(({ context }) => ({
      call: {
        type: "evict",
        workspaceId: present(context.workspace).id,
        removal: { cause: "idle" },
      },
      outcome: {},
    })),
    endCall: assign({ call: null, sighting: null }),
    refuseAttach: assign(({ context }) => {
      const decision = decisionOf(context);
      return decision.kind === "refuse" ? { outcome: { failure: decision.failure } } : {};
    }),

    raiseFence: assign(({ context, event }) => {
      assertEvent(event, "fence");
      if (context.fence !== null && event.fence <= context.fence) return {};
      const run = event.runId === context.run?.id ? context.run : ended(context.run);
      return { fence: event.fence, run };
    }),
    setDeadline: assign(({ event }) => {
      assertEvent(event, "deadline");
      return { run: { id: event.runId, endsAt: turnTime() + event.remainingMs } };
    }),
    endRun: assign(({ context, event }) => {
      assertEvent(event, "detach");
      if (isOtherRun(context.run, event.runId)) return {};
      return {
        run: ended(context.run),
        ownBranches: withPushed(context.ownBranches, event.pushed),
      };
    }),
    noteBranches: assign(({ context, event }) => {
      assertEvent(event, "branches");
      const kept = context.ownBranches.filter(({ ref }) => !event.disowned.includes(ref));
      return { ownBranches: withPushed(kept, event.own) };
    }),
    noteUse: assign(({ context }) => seenInUse(context, turnTime())),
    takeNews: assign(({ context }, { usedAt, policy }: News) => ({
      ...seenInUse(context, usedAt),
      policy,
    })),
    backdate: assign(({ context, event }) => {
      assertEvent(event, "backdate");
      const use = seenInUse(context, event.usedAt);
      return { ...use, backdatedMs: (use.backdatedMs ?? context.backdatedMs) + event.ms };
    }),
    forgetThread: assign(({ context }) => ({ ...newBinding(context), fence: context.fence })),

    nameWorkspace: assign(({ context }) => {
      const { id, serving, request, resident } = attachOf(context);
      const workspace = newWorkspace(id, present(serving), request);
      return { workspace, resident, outcome: { ...context.outcome, recreated: true } };
    }),
    nameFork: assign(({ context }) => {
      const { id, fork, resident } = attachOf(context);
      const workspace = { ...present(fork).workspace, id };
      return { workspace, resident, rebound: null, outcome: { recreated: true } };
    }),
    adoptSnapshot: assign(({ context }) => {
      const { serving, request } = attachOf(context);
      return { workspace: newWorkspace(present(context.workspace).id, present(serving), request) };
    }),
    recordMove: assign(({ context }, moved: Moved | null) => changed(context, moved ?? {})),
    recordAdvanceFailure: assign(({ context, event }) => ({
      outcome: { ...context.outcome, advanceFailure: failureOf(event) },
    })),
    forgetInstall: assign(({ context }) => changed(context, { installed: null })),
    recordInstall: assign(({ context }, { recipe, lowers }: Installed) =>
      changed(context, { recipe, lowers, installed: recipe.lockfileHash }),
    ),
    recordInstallFailure: assign(({ context, event }) => ({
      ...changed(context, { installed: null }),
      outcome: { ...context.outcome, installFailure: failureOf(event) },
    })),
    recordInterruption: assign(({ context }) =>
      failed(context, "attach-interrupted", "A forced detach ended this attach. Attach again."),
    ),
    recordTimeout: assign(({ context }) => {
      const message = "This attach ran out of time. Attach again, or raise provisioningTimeoutMs.";
      return failed(context, "attach-timeout", message);
    }),
    bind: assign(({ context }) => {
      const { choice, policy, request } = attachOf(context);
      const { ref } = present(context.workspace);
      const stays = ref === context.ref;
      const { eviction } = context;
      return {
        ...seenInUse(context, turnTime()),
        ref,
        boundBy: choice?.boundBy ?? (stays ? context.boundBy : "name"),
        rebound: choice?.rebound ?? (stays ? context.rebound : null),
        run: runAfterAttach(context),
        policy,
        eviction: null,
        retryAt: 0,
        outcome: { ...context.outcome, ...(isNews(eviction) && !request.restore && { eviction }) },
      };
    }),

    recordRefusal: assign(({ context }) => {
      const decision = decideCheckpoint(context, callOf(context));
      return decision.kind === "refuse" ? { outcome: { failure: decision.failure } } : {};
    }),
    recordCheckpoint: assign(({ context }, { bytes }: { bytes: number }) => {
      const call = callOf<"checkpoint" | "rollback">(context);
      const made = newCheckpoint(call, present(context.workspace), bytes, turnTime());
      return { checkpoints: [...context.checkpoints, made] };
    }),
    recordRollback: assign(({ context }) => {
      const { id, callId, discard } = callOf<"rollback">(context);
      const { id: to, state } = checkpointOf(context);
      return {
        ...changed(context, state),
        rollback: { callId, to, undo: discard ? undefined : id },
      };
    }),
    dropCheckpoint: assign(({ context }) => {
      const dropped = droppedBy(context);
      return { checkpoints: context.checkpoints.filter(({ id }) => id !== dropped) };
    }),

    recordSighting: assign((_, { activity, isLost }: Sighting) => ({
      sighting: { activity, isLost },
    })),
    recordVerdict: assign(({ context }) => {
      const verdict = verdictOf(context);
      return verdict.kind === "keep" ? { outcome: { failure: verdict.failure } } : {};
    }),
    recordSalvage: assign((_, salvage: Salvage | null) =>
      salvage ? { outcome: { salvage }, salvaged: salvage.id } : {},
    ),
    recordSavedCheckpoints: assign(({ context }, ids: string[]) =>
      ids.length > 0 ? { outcome: { ...context.outcome, salvagedCheckpoints: ids } } : {},
    ),
    forgetCheckpoints: assign(noHistory),
    recordFailure: assign(({ context, event }) => ({
      outcome: { ...context.outcome, failure: failureOf(event) },
    })),
    planRetry: assign(({ context }) => {
      const code = context.outcome.failure?.code;
      const isLeft = code === "salvage-failed" && context.call?.type === "detach";
      return {
        holdsWork: context.holdsWork || code === holdsWork.code,
        isAbandoned: context.isAbandoned || isLeft,
        retryAt: turnTime() + context.policy.retryMs,
      };
    }),
    passOver: assign(({ context }) => {
      const hasWork = context.outcome.failure?.code === holdsWork.code;
      const { id } = present(attachOf(context).serving).snapshot;
      return { outcome: {}, passedOver: hasWork ? id : context.passedOver };
    }),
    recordEviction: assign(({ context }) => {
      const { ref, sha } = present(context.workspace);
      const reason = context.sighting?.isLost ? "lost" : removalOf(context).cause;
      const at = new Date(turnTime()).toISOString();
      const { salvage, salvagedCheckpoints } = context.outcome;
      return { eviction: { reason, at, ref, sha, salvaged: salvage?.id, salvagedCheckpoints } };
    }),
    dropWorkspace: assign({ workspace: null, passedOver: null, rollback: null }),
  },
});
