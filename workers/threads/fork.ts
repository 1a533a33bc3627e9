import { BerthError, toFailure } from "../../actors/error.ts";
import { type BindingContext, reconfigured, type Thread } from "../../machines/binding/context.ts";
import type { Caller } from "../../machines/binding/decide-attach.ts";
import {
  findCheckpoint,
  unknownCheckpoint,
  workspaceAt,
} from "../../machines/binding/decide-checkpoint.ts";
import { present } from "../../machines/narrowing.ts";
import type { Workspace } from "../../machines/repository.ts";
import type { InLine } from "./checkpoints.ts";
import { attachedBinding, checkedBinding, failureOf, refuseIfStale } from "./checks.ts";
import { missingWorkspace } from "./notice.ts";
import { policyOf } from "./options.ts";
import type { Parts } from "./parts.ts";

export type ForkCall = Thread & Caller & { into: string[]; checkpoint?: string; callId?: string };

export type Fork = BindingContext & { workspace: Workspace };

/** What the forks start from. */
interface Origin {
  workspace: Workspace;
  boundBy: BindingContext["boundBy"];
}

/**
 * Copies a workspace or a checkpoint once for each new thread, whose binding then adopts its copy.
 * Until then a copy is disposable, so a crash leaves each fork whole or absent.
 */
export async function fork(parts: Parts, inLine: InLine, call: ForkCall): Promise<Fork[]> {
  const threads = call.into.map((threadKey) => ({ resource: call.resource, threadKey }));
  const earlier = await Promise.all(threads.map((thread) => earlierFork(parts, call, thread)));
  const missing = threads.filter((_, index) => !earlier[index]);
  if (missing.length === 0) return earlier.map(present);

  return parts.disposables.withIds(missing.length, async (seeds) => {
    const origin = await inLine(call, () => sow(parts, call, seeds));
    const results = await Promise.allSettled(
      threads.map((thread, index) => {
        const seed = String(seeds[missing.indexOf(thread)]);
        return earlier[index] ?? inLine(thread, () => adopt(parts, call, thread, origin, seed));
      }),
    );
    const forks = results.flatMap((result) => (result.status === "fulfilled" ? result.value : []));
    const failed = results.find((result) => result.status === "rejected");
    if (!failed) return forks;
    if (forks.length === 0 || !(failed.reason instanceof BerthError)) throw failed.reason;
    const { code, message, details } = toFailure(failed.reason);
    const forked = forks.map(({ threadKey }) => threadKey);
    throw new BerthError(code, `${message} These forks were made: ${forked.join(", ")}.`, {
      details: { ...details, forked },
    });
  });
}

/** The fork that this same call has made before. Any other workspace there refuses the call. */
async function earlierFork(
  parts: Parts,
  call: ForkCall,
  thread: Thread,
): Promise<Fork | undefined> {
  const binding = await checkedBinding(parts, thread);
  if (!binding?.workspace) return undefined;
  const { workspace } = binding;
  const from = workspace.forkedFrom;
  if (call.callId && from?.callId === call.callId && from.threadKey === call.threadKey) {
    return { ...binding, workspace };
  }
  const message = `${thread.threadKey} has a workspace, which a fork does not replace. Detach it, or name a new thread.`;
  throw new BerthError("thread-exists", message);
}

/** The source is read once, so that all forks start alike and its processes pause only once. */
async function sow(parts: Parts, call: ForkCall, [first, ...others]: string[]): Promise<Origin> {
  const { actors, admission, residents, runner } = parts;
  const repository = await residents.repository(call.resource);
  await checkedBinding(parts, call);
  const source = await attachedBinding(parts, call);
  refuseIfStale(source, call);
  const live = reconfigured(present(source.workspace), repository);
  const checkpoint = call.checkpoint ? findCheckpoint(source, call.checkpoint) : undefined;
  if (call.checkpoint && !checkpoint) throw BerthError.from(unknownCheckpoint(call.checkpoint));
  const workspace = checkpoint ? workspaceAt(live, checkpoint) : live;
  // A fork is a use of its source, which would otherwise be swept, or evicted to make room for it.
  await actors.send(call, { type: "wake" });
  await admission.admitWorkspace(repository);

  const copy = (from: string, id: string): Promise<unknown> =>
    runner.checkpoints.copy(
      { workspace: { ...workspace, id: from }, id, isDurable: false },
      { key: id, signal: new AbortController().signal },
    );
  const [copying] = await Promise.allSettled([copy(workspace.id, present(first))]);
  // The line holds off all but a sweep, which may have been taking the files away.
  const after = (await actors.settled(call))?.context;
  if (after?.workspace?.id !== live.id) throw missingWorkspace(after);
  if (copying.status === "rejected") throw copying.reason;
  for (const id of others) await copy(present(first), id);
  return { workspace, boundBy: source.boundBy };
}

async function adopt(
  parts: Parts,
  call: ForkCall,
  thread: Thread,
  { workspace, boundBy }: Origin,
  seed: string,
): Promise<Fork> {
  const { actors, admission, options, newId } = parts;
  const { threadKey, callId, runId } = call;
  for (;;) {
    const earlier = await earlierFork(parts, call, thread);
    if (earlier) return earlier;
    const placed = (await actors.get(thread))?.context.resident ?? null;
    const { resident, leave } = await admission.place(thread, placed, "attach");
    try {
      await admission.admitWorkspace(workspace.repository);
      const binding = await actors.ask(thread, {
        type: "attach",
        id: newId(),
        found: null,
        fork: { seed, workspace: { ...workspace, forkedFrom: { threadKey, callId } } },
        request: { runId },
        choice: { ref: workspace.ref, boundBy },
        target: null,
        serving: null,
        resident,
        defaultRef: workspace.snapshot.ref,
        policy: policyOf(options, workspace.repository),
      });
      if (!binding) continue;
      if (!binding.workspace) {
        throw binding.outcome.failure ? failureOf(binding) : missingWorkspace(binding);
      }
      admission.noteAwake(thread, resident);
      return { ...binding, workspace: binding.workspace };
    } finally {
      leave();
    }
  }
}
