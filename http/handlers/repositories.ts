import { present } from "../../machines/narrowing.ts";
import { type ResidentView, reasonOf, stateOf } from "../../workers/residents/view.ts";
import type { Output } from "../contract/operations.ts";
import type { Handlers } from "./handler.ts";
import { isoDate } from "./iso-date.ts";

export const repositories: Handlers<"refresh" | "progress" | "status" | "residents"> = {
  async refresh({ resource }, { residents }) {
    return { resource, state: stateOf(await residents.send(resource, { type: "refresh" })) };
  },

  async *progress({ resource }, { residents, runner, request }) {
    await residents.get(resource);
    const settled = residents.settled(resource, request.signal);
    yield* runner.provisioner.progress(resource).follow(settled);
    const view = await settled;
    yield { type: "settled", state: stateOf(view), reason: reasonOf(view) };
  },

  async status({ resource }, { residents, runner }) {
    const view = await residents.get(resource);
    const { snapshot, plan, repository, checkedAt } = view.context;
    return {
      resource,
      state: stateOf(view),
      reason: reasonOf(view),
      residents: present(repository).residents,
      inFlight: runner.gate.inFlight(resource),
      spares: runner.readySpares(resource),
      snapshot: snapshot && stampOf(snapshot),
      lastRefreshAt: snapshot && isoDate(checkedAt),
      commands: present(snapshot ?? plan ?? repository).commands,
    };
  },

  async residents(_, { residents, bindings, settings }) {
    const rows = (await residents.all()).map(async (view) => ({
      ...rowOf(view),
      threads: (await bindings.holding(view.id)).length,
    }));
    return { cap: settings.residentCap, draining: null, residents: await Promise.all(rows) };
  },
};

type Stamp = NonNullable<Output<"status">["snapshot"]>;

export function stampOf({ ref, sha, lockfileHash, createdAt }: Stamp): Stamp {
  return { ref, sha, lockfileHash, createdAt };
}

function rowOf(view: ResidentView): Omit<Output<"residents">["residents"][number], "threads"> {
  const { snapshot, plan, repository, usedAt } = view.context;
  const { resource, url, defaultRef, residents } = present(repository);
  return {
    resource,
    url,
    state: stateOf(view),
    reason: reasonOf(view),
    residents,
    defaultRef: (snapshot ?? plan)?.ref ?? defaultRef,
    sha: snapshot?.sha ?? null,
    lockfileHash: snapshot?.lockfileHash ?? null,
    lastUsedAt: isoDate(usedAt),
  };
}
