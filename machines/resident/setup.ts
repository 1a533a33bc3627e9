import { assertEvent, assign, setup } from "xstate";
import { sendToActor, turnAddress, turnTime } from "../../actors/index.ts";
import { failureOf, present } from "../narrowing.ts";
import { registryAddress } from "../registry/admission.ts";
import type { Plan } from "../repository.ts";
import { type BuildOutcome, snapshotBuild } from "../snapshot-build.ts";
import {
  absent,
  isSamePlan,
  type ReleasedThread,
  type ResidentContext,
  type ResidentEvent,
} from "./context.ts";
import * as healing from "./healing.ts";
import { residentSteps } from "./steps.ts";

const until = (at: number): number => Math.max(at - turnTime(), 0);

/** Passes a step's result to a guard or an action. */
export const output = <Output>({ event }: { event: { output: Output } }): Output => event.output;

/** The steps, guards, delays and actions that the resident's chart names. */
export const residentSetup = setup({
  types: { context: {} as ResidentContext, events: {} as ResidentEvent },
  actors: { ...residentSteps, snapshotBuild },

  guards: {
    isCold: ({ context }) => present(context.repository).residents === 0,
    isWhole: (_, isWhole: boolean) => isWhole,
    isServed: ({ context }, plan: Plan) => isSamePlan(plan, context.snapshot),
    isKnownBroken: ({ context }, plan: Plan) => healing.isKnownBroken(context, plan),
    isStale: ({ context }) => healing.isStale(context, turnTime()),
    isRefreshWanted: ({ context }) => context.isRefreshWanted,
    isUnarchived: ({ context }) => context.archived?.id !== context.snapshot?.id,
    hasFailed: ({ context }) => context.failure !== null,
    hasSnapshot: ({ context }) => context.snapshot !== null,
    mustRecreate: ({ context }) => healing.remedyOf(context) === "recreate",
    mustGoDown: ({ context }) => healing.remedyOf(context) === "down",
    isArchiveUseless: ({ event }) => healing.isArchiveUseless(failureOf(event)),
    mayRebuildItself: ({ context }) => (healing.mayRebuildAt(context) ?? Infinity) <= turnTime(),
    isReset: ({ context }) => context.departure === "reset",
  },

  delays: {
    provisioningDeadline: ({ context }) => present(context.repository).provisioningTimeoutMs,
    stepDeadline: ({ context }) => present(context.policy).residentStepDeadlineMs,
    retryDelay: ({ context }) => present(context.policy).retryDelayMs,
    refreshInterval: ({ context }) => present(context.policy).refreshIntervalMs,
    nextCycle: ({ context }) => until(healing.nextCycleAt(context)),
    nextRebuild: ({ context }) => until(healing.nextRebuildAt(context) ?? 0),
  },

  actions: {
    register: assign(({ context, event }) => {
      assertEvent(event, "register");
      const { repository, policy, revision } = event;
      const { edition } = context.repository ?? repository;
      return { repository: { ...repository, edition }, policy, revision, usedAt: turnTime() };
    }),
    configure: assign(({ event }) => {
      assertEvent(event, "configure");
      return { policy: event.policy };
    }),
    noteUse: assign({ usedAt: () => turnTime() }),
    wantRefresh: assign({ isRefreshWanted: true }),
    beginCycle: assign(({ event }) => ({
      checkedAt: turnTime(),
      isGlance: event.type === "used",
      isRefreshWanted: false,
    })),
    adoptPlan: assign((_, plan: Plan) => ({ plan, plannedAt: turnTime() })),
    adoptBuild: assign(({ context }, built: BuildOutcome) => {
      if ("failure" in built) return { failure: built.failure };
      const before = [context.snapshot ?? [], context.earlier].flat();
      const earlier = before.slice(0, present(context.policy).keptSnapshots - 1);
      return { snapshot: built.snapshot, earlier, plan: null, failure: null, hasServed: true };
    }),
    beginArchive: assign({ archived: ({ context }) => context.snapshot }),
    clearArchiveFailure: assign({ archiveFailure: null }),
    recordArchiveFailure: assign({ archiveFailure: ({ event }) => failureOf(event) }),

    clearFailure: assign({ failure: null, plan: null }),
    recordFailure: assign({ failure: ({ event }) => failureOf(event) }),
    recordForcedFailure: assign(({ event }) => {
      assertEvent(event, "forceDown");
      return { failure: event.failure };
    }),
    recordTimeout: assign({ failure: ({ context }) => healing.provisioningTimeout(context) }),
    recordStall: assign({ failure: ({ context }) => healing.stall(context) }),
    countFailures: assign(({ context }) => healing.streaksAfterCycle(context)),
    spendRebuild: assign(({ context }) => ({
      rebuiltAt: [...healing.rebuildsOfLastDay(context, turnTime()), turnTime()],
    })),
    renewRebuilds: assign({ rebuiltAt: [] }),
    newEdition: assign(({ context }) => ({
      repository: { ...present(context.repository), edition: String(turnTime()) },
    })),
    dropSnapshots: assign(() => {
      const { snapshot, earlier, archived, archiveFailure, plan } = absent;
      const streaks = { repositoryFailures: 0, ownFailures: 0 };
      return {
        snapshot,
        earlier,
        archived,
        archiveFailure,
        plan,
        ...streaks,
        checkedAt: turnTime(),
      };
    }),

    beginDeparture: assign(({ event }) => {
      assertEvent(event, ["offboard", "evict", "reset"]);
      return { departure: event.type, departed: absent.departed };
    }),
    giveUpSlots: assign(({ context }) => ({
      repository: { ...present(context.repository), residents: 0 },
    })),
    recordReleased: assign((_, released: ReleasedThread[]) => ({ departed: { released } })),
    recordDepartureFailure: assign(({ context, event }) => ({
      departed: {
        ...context.departed,
        failure: "error" in event ? failureOf(event) : healing.stall(context),
      },
    })),
    vacate: sendToActor(registryAddress, () => ({ type: "vacate", resource: turnAddress().id })),
    forget: assign(({ context: { departed, revision } }) => ({ ...absent, departed, revision })),
  },
});
