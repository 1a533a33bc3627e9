import { BerthError } from "../../actors/error.ts";
import type { BindingContext, Thread } from "../../machines/binding/context.ts";
import { type Caller, staleFence, unbound } from "../../machines/binding/decide-attach.ts";
import { present } from "../../machines/narrowing.ts";
import { missingWorkspace } from "./notice.ts";
import type { Parts } from "./parts.ts";

/** What each call does first. A higher fence goes on record, whatever becomes of its call. */
export async function beginCall(
  { actors, residents }: Parts,
  call: Thread & Caller,
): Promise<void> {
  const { resource, fence, runId } = call;
  await residents.repository(resource);
  residents.noteUse(resource);
  if (fence === undefined) return;
  const bound = (await actors.get(call))?.context;
  refuseIfStale(bound, call);
  if (fence !== bound?.fence) await actors.send(call, { type: "fence", fence, runId });
}

/** Refuses a call of a run that is over, or one that was meant for an earlier workspace. */
export function refuseIfStale(
  binding: BindingContext | undefined,
  caller: Caller & { workspaceId?: string },
): void {
  const stale = staleFence(binding ?? unbound, caller);
  if (stale) throw BerthError.from(stale);
  const { workspaceId } = caller;
  if (workspaceId && binding?.workspace && binding.workspace.id !== workspaceId) {
    const message = "An attach has replaced the workspace that this call names. Attach again.";
    throw new BerthError("workspace-replaced", message, { details: { needs: "attach" } });
  }
}

/** The settled binding, once it has learnt of any loss of its layer. */
export async function checkedBinding(
  { actors, runner }: Parts,
  thread: Thread,
): Promise<BindingContext | undefined> {
  const binding = (await actors.settled(thread))?.context;
  if (!binding?.workspace || !runner.gate.isLost(binding.workspace)) return binding;
  const evicted = await actors.evict(thread, binding.workspace, { cause: "lost" });
  // Its checkpoints could not be saved, so the binding keeps a workspace that no call can use.
  if (evicted?.outcome.failure?.code === "salvage-failed") throw failureOf(evicted);
  return (await actors.settled(thread))?.context;
}

/** The settled binding of a thread that has a workspace. */
export async function attachedBinding({ actors }: Parts, thread: Thread): Promise<BindingContext> {
  const binding = (await actors.settled(thread))?.context;
  if (!binding?.workspace) throw missingWorkspace(binding);
  return binding;
}

/** The error of a binding's latest call, which names any work that the call salvaged. */
export function failureOf({ outcome }: BindingContext): BerthError {
  const { failure, salvage, salvagedCheckpoints } = outcome;
  const { code, message, details } = present(failure);
  return new BerthError(code, message, {
    details: {
      ...details,
      ...(salvage && { salvaged: salvage.id }),
      ...(salvagedCheckpoints && { salvagedCheckpoints }),
    },
  });
}
