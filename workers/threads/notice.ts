import { BerthError } from "../../actors/error.ts";
import { type BindingContext, type Eviction, isNews } from "../../machines/binding/context.ts";
import { notAttached } from "../runner/workspace-gate.ts";

const causes: Record<Eviction["reason"], string> = {
  detach: "the thread detached",
  replace: "an attach replaced it",
  renew: "an attach replaced it",
  release: "an admin offboarded or reset the repository",
  idle: "it was idle",
  merged: "its branch was merged",
  gone: "its branch was deleted",
  "disk-pressure": "the disk was short of room",
  lost: "its files had vanished from the server's disk",
};

/** What happened to a thread's workspace, and how to get its work back. */
export function noticeOf({ reason, at, salvaged, salvagedCheckpoints }: Eviction): string {
  const work = salvaged
    ? `Its work was saved: attach with restore: "${salvaged}" to get it back.`
    : reason === "lost"
      ? "Whatever was not pushed is lost, unless a backup has it."
      : "It held no work.";
  const others = salvagedCheckpoints
    ? ` Its checkpoints were saved, and can each be restored: ${salvagedCheckpoints.join(", ")}.`
    : "";
  return `This thread's workspace was removed at ${at}, because ${causes[reason]}. ${work}${others}`;
}

/** The answer to a call on a thread that has no workspace. */
export function missingWorkspace(binding: BindingContext | undefined): BerthError {
  const evicted = binding?.eviction ?? null;
  const detachedWork = evicted?.salvaged;
  if (!isNews(evicted)) {
    const { code, message, details } = notAttached();
    return new BerthError(code, message, { details: { ...details, detachedWork } });
  }
  const { salvaged } = evicted;
  const message = `${noticeOf(evicted)}${salvaged ? "" : " Attach again."}`;
  return new BerthError("workspace-evicted", message, {
    details: { needs: "attach", evicted, salvaged },
  });
}
