import { BerthError } from "../../actors/error.ts";
import type { Thread } from "../../machines/binding/context.ts";
import type { Caller } from "../../machines/binding/decide-attach.ts";
import { present } from "../../machines/narrowing.ts";
import type { Workspace } from "../../machines/repository.ts";
import { isSettled } from "./binding-actors.ts";
import { attachedBinding, beginCall, refuseIfStale } from "./checks.ts";
import type { Parts } from "./parts.ts";

export interface Look {
  workspace: Workspace;
  /** No attach or removal is at work in it. A copy of its files runs nothing in there. */
  isSettled: boolean;
}

/**
 * The binding's check for a call on what already runs. It counts as use, but waits for no slot and
 * no attach: a full resident must not keep anybody from typing, or from killing a command.
 */
export async function lookIn(
  parts: Parts,
  call: Thread & Caller,
  { isRunOnly = false } = {},
): Promise<Look> {
  await beginCall(parts, call);
  const view = await parts.actors.get(call);
  const found = view?.context.workspace ? view : undefined;
  const binding = found?.context ?? (await attachedBinding(parts, call));
  refuseIfStale(binding, call);
  const { run, resident, workspace } = binding;
  if (isRunOnly && run && call.runId !== undefined && call.runId !== run.id) {
    const message = `This thread's run is ${run.id}, not ${call.runId}. Nothing was done.`;
    throw new BerthError("stale-run", message);
  }
  parts.slots.hold(call, resident ?? 1, "file")();
  const isLeftAlone = !found || isSettled(found) || found.tags.includes("checkpointing");
  return { workspace: present(workspace), isSettled: isLeftAlone };
}
