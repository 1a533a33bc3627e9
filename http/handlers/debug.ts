import { BerthError } from "../../actors/error.ts";
import { present } from "../../machines/narrowing.ts";
import { faultOf, nextCycleAt, nextRebuildAt } from "../../machines/resident/healing.ts";
import { notServing } from "../../workers/residents/residents.ts";
import { isAtRest, reasonOf, stateOf } from "../../workers/residents/view.ts";
import type { CheckedInput, Output } from "../contract/operations.ts";
import type { Call, Handlers } from "./handler.ts";
import { isoDate } from "./iso-date.ts";
import { repositories, stampOf } from "./repositories.ts";
import { threads } from "./threads.ts";

type Input = CheckedInput<"debug">;
type Op = (input: Input, call: Call) => Promise<Output<"debug">>;

const dayMs = 24 * 60 * 60_000;

function required<Field extends keyof Input>(
  input: Input,
  field: Field,
): NonNullable<Input[Field]> {
  const value = input[field];
  if (value !== undefined) return value;
  throw new BerthError("bad-request", `${input.op} needs \`${field}\`.`);
}

/** An op on one repository. */
const on =
  (op: (resource: string, call: Call, input: Input) => Promise<Output<"debug">>): Op =>
  async (input, call) => {
    const resource = required(input, "resource");
    return { resource, ...(await op(resource, call, input)) };
  };

const ops: Record<Input["op"], Op> = {
  info: on(async (resource, { residents }) => {
    const view = await residents.get(resource);
    const { snapshot, earlier, archived, repositoryFailures, ownFailures, rebuiltAt } =
      view.context;
    return {
      state: stateOf(view),
      reason: reasonOf(view),
      fault: faultOf(view.context) ?? null,
      chart: view.value,
      snapshots: [snapshot ?? [], earlier].flat().map(stampOf),
      isArchived:
        archived !== null && !view.tags.includes("archiving") && !view.context.archiveFailure,
      repositoryFailures,
      ownFailures,
      autoRebuilds: rebuiltAt.map(isoDate),
    };
  }),

  schedules: on(async (resource, { residents, registry }) => {
    const view = await residents.get(resource);
    const { context, tags } = view;
    const cycleAt = tags.includes("serving") && isAtRest(view) ? nextCycleAt(context) : null;
    const isCold = present(context.repository).residents === 0;
    return {
      lastRefreshAt: isoDate(context.checkedAt || null),
      nextRefreshAt: isoDate(isCold ? null : cycleAt),
      coolsAt: isoDate(isCold ? cycleAt : null),
      nextRebuildAt: isoDate(tags.includes("down") ? nextRebuildAt(context) : null),
      lastWatchdogAt: isoDate((await registry.state())?.inspection?.at ?? null),
    };
  }),

  workload: on(async (resource, { bindings }) => ({ slots: await bindings.workload(resource) })),
  threads: (input, call) => threads.threads(input, call),
  traces: on(async (resource, { traces }) => ({ traces: await traces.of(resource) })),

  "refresh-now": on((resource, call) => repositories.refresh({ resource }, call)),
  "sweep-now": async ({ resource }, { upkeep }) => ({ threads: await upkeep.sweep(resource) }),
  "reclaim-now": on(async (resource, { upkeep, runner }) => {
    await runner.repositories.mirror(resource).fetch();
    return { threads: await upkeep.reclaim(resource, { isOrdered: true }) };
  }),
  "run-watchdog": async (_, { registry }) => ({ findings: await registry.inspect() }),
  "measure-disk": on(async (resource, { residents, runner }) => ({
    ...(await runner.capacity.measure(await residents.repository(resource))),
  })),
  "stop-container": on(async (resource, { upkeep }) => ({
    threads: await upkeep.stopSandboxes(resource),
  })),
  "recreate-container": on(async (resource, { residents, upkeep }) => {
    const view = await residents.send(resource, { type: "recreate" });
    if (!view.handled) throw notServing(view);
    return { recreated: true, threads: await upkeep.stopSandboxes(resource) };
  }),
  "force-down": on(async (resource, { residents }) => {
    const failure = { code: "forced-down", message: "An admin took this resident down." };
    await residents.send(resource, { type: "forceDown", failure });
    const view = await residents.settled(resource);
    return { state: stateOf(view), reason: reasonOf(view) };
  }),
  "backdate-thread": on(async (resource, { upkeep }, input) => {
    const [threadKey, days] = [required(input, "threadKey"), required(input, "days")];
    await upkeep.backdate(resource, threadKey, Math.round(days * dayMs));
    return { threadKey, days };
  }),
  "purge-bindings": on((resource, { upkeep }, input) =>
    upkeep.purge(resource, required(input, "prefix")),
  ),
};

export const debug: Handlers<"debug"> = {
  async debug(input, call) {
    if (input.resource) await call.residents.get(input.resource);
    return ops[input.op](input, call);
  },
};
