import { toFailure } from "../../actors/error.ts";
import { type BindingContext, reconfigured, type Thread } from "../../machines/binding/context.ts";
import type { Caller } from "../../machines/binding/decide-attach.ts";
import { present } from "../../machines/narrowing.ts";
import type { Workspace } from "../../machines/repository.ts";
import type { Sandbox } from "../../sandbox/contract.ts";
import { attachedBinding, checkedBinding, refuseIfStale } from "./checks.ts";
import type { Parts } from "./parts.ts";
import type { Leave } from "./slots.ts";

/** A call's use of its thread's sandbox and slot. */
export interface ThreadVisit {
  sandbox: Sandbox;
  binding: BindingContext;
  /** With its repository's record as it is now. */
  workspace: Workspace;
  /** A command that may still run keeps the slot until it ends. */
  leave(options?: { mayStillRun: boolean }): void;
}

export type Errand = "command" | "file";

/** The way into a thread's sandbox. While the sandbox is awake, this commits nothing. */
export async function enter(
  parts: Parts,
  call: Thread & Caller,
  errand: Errand,
): Promise<ThreadVisit> {
  for (;;) {
    const { resident } = await attachedBinding(parts, call);
    const leaveSlot = await parts.admission.take(call, present(resident), errand);
    let visit: ThreadVisit | undefined;
    try {
      if (errand === "command") await parts.admission.admitCommand();
      visit = await tryVisit(parts, call, leaveSlot);
      if (visit) return visit;
    } finally {
      if (!visit) leaveSlot();
    }
  }
}

/** Undefined if the binding has moved on. When it has settled, it says how. */
async function tryVisit(
  parts: Parts,
  call: Thread & Caller,
  leaveSlot: Leave,
): Promise<ThreadVisit | undefined> {
  const { actors, admission, residents, runner } = parts;
  const repository = await residents.repository(call.resource);
  // Read again, since anything may have happened during the wait for the slot.
  const found = await actors.get(call);
  const view = found?.tags.includes("awake") ? found : await actors.send(call, { type: "wake" });
  if (!view) return undefined;
  refuseIfStale(view.context, call);
  const workspace = reconfigured(present(view.context.workspace), repository);
  try {
    const { sandbox, leave } = await runner.gate.enter(workspace);
    admission.noteAwake(call, present(view.context.resident));
    return {
      sandbox,
      binding: view.context,
      workspace,
      leave(options) {
        leave();
        if (options?.mayStillRun) void admission.leaveAfterCommands(workspace, leaveSlot);
        else leaveSlot();
      },
    };
  } catch (error) {
    const { code } = toFailure(error);
    if (code !== "not-attached" && code !== "workspace-lost") throw error;
    await checkedBinding(parts, call);
    if ((await actors.get(call))?.seq === view.seq) throw error;
    return undefined;
  }
}
