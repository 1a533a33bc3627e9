import type { BindingContext, Thread } from "../../../machines/binding/context.ts";
import {
  decideRemoval,
  type Removal,
  seenInUse,
} from "../../../machines/binding/decide-removal.ts";
import type { Held } from "../../../machines/binding/steps.ts";
import { isSettled } from "../binding-actors.ts";
import type { Parts } from "../parts.ts";

/** What a pass did with one thread. */
export interface UpkeepRow extends Thread {
  action: "evicted" | "kept" | "stopped" | "removed";
  reason: string;
  salvaged?: string;
}

export type Holder = BindingContext & Held & { isAsleep: boolean };

export function row(
  { resource, threadKey }: Thread,
  action: UpkeepRow["action"],
  reason: string,
): UpkeepRow {
  return { resource, threadKey, action, reason };
}

/** The settled bindings that have a workspace, with their last use and today's policy. */
export async function* holders(
  { actors, lookout }: Parts,
  resource?: string,
): AsyncGenerator<Holder> {
  for await (const view of actors.scan({ resource, tag: "holding" })) {
    const { context, tags } = view;
    const { workspace } = context;
    if (!workspace || !isSettled(view)) continue;
    const { usedAt, policy } = await lookout.news({ ...context, workspace });
    const isAsleep = tags.includes("asleep");
    yield { ...context, ...seenInUse(context, usedAt), workspace, policy, isAsleep };
  }
}

/** Why even a quiet workspace would be kept. It spares the binding a turn, and the host a look. */
export function objection({ clock }: Parts, holder: Holder, removal: Removal): string | undefined {
  const verdict = decideRemoval(removal, holder, { activity: "quiet", isLost: false }, clock.now());
  return verdict.kind === "keep" ? verdict.failure.code : undefined;
}

/** Asks a binding to give up its workspace. It decides for itself. */
export async function propose({ actors }: Parts, held: Held, removal: Removal): Promise<UpkeepRow> {
  const binding =
    (await actors.evict(held, held.workspace, removal)) ?? (await actors.get(held))?.context;
  if (!binding?.eviction || binding.workspace) {
    return row(held, "kept", binding?.outcome.failure?.code ?? "in-use");
  }
  const { reason, salvaged } = binding.eviction;
  return { ...row(held, "evicted", reason), salvaged };
}
