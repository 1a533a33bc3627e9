import type { ReleasedThread } from "../../machines/resident/context.ts";
import { notServing } from "../../workers/residents/residents.ts";
import type { StoredItem } from "../../workers/runner/snapshots/index.ts";
import type { Output } from "../contract/operations.ts";
import type { Call, Handlers } from "./handler.ts";

type Removed = Output<"offboard">["removed"];

export const removal: Handlers<"rebuild" | "reset" | "offboard"> = {
  async rebuild({ resource, dryRun = false }, call) {
    const removed = (await filesOf(resource, call)).filter(({ isInUse }) => !isInUse).map(itemOf);
    if (!dryRun) {
      const view = await call.residents.send(resource, { type: "rebuild" });
      if (!view.handled) throw notServing(view);
    }
    return { resource, dryRun, removed };
  },

  async reset({ resource, dryRun = false }, call) {
    return { resource, dryRun, removed: await depart("reset", resource, dryRun, call) };
  },

  async offboard({ resource, dryRun = false }, call) {
    const removed = await depart("offboard", resource, dryRun, call);
    return { resource, dryRun, removed: [...removed, { kind: "resident", name: resource }] };
  },
};

async function depart(
  type: "offboard" | "reset",
  resource: string,
  dryRun: boolean,
  call: Call,
): Promise<Removed> {
  const { residents, bindings } = call;
  const files = await filesOf(resource, call);
  const threads: ReleasedThread[] = dryRun
    ? (await bindings.holding(resource)).map((threadKey) => ({ threadKey }))
    : await residents.depart(resource, type);
  const workspaces = threads.map(({ threadKey, salvaged }) => ({
    kind: "workspace",
    name: threadKey,
    salvaged,
  }));
  return [...workspaces, ...files.map(itemOf)];
}

async function filesOf(resource: string, { residents, runner }: Call): Promise<StoredItem[]> {
  await residents.get(resource);
  return runner.snapshots.inventory(resource);
}

function itemOf({ kind, name, bytes }: StoredItem): Removed[number] {
  return { kind, name, bytes };
}
