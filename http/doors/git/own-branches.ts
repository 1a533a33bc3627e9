import type { BindingEvent } from "../../../machines/binding/context.ts";
import type { OwnBranch } from "../../../machines/binding/decide-ref.ts";
import type { RefUpdate } from "../../../machines/decide-push.ts";
import { git } from "../../../storage/git.ts";
import { addressOf } from "../../../workers/threads/binding-actors.ts";
import type { Exchange } from "./exchange.ts";

/**
 * Leaves out the branches that are the thread's in name alone: one may have been merged, deleted
 * and made again by somebody else. Others may add to a branch, as long as the thread's last push
 * is under their commits, and did not get there by way of the default branch.
 */
export async function stillOwn(
  { mirror, signal }: Exchange,
  ownBranches: OwnBranch[],
  updates: RefUpdate[],
  defaultSha: string,
): Promise<OwnBranch[]> {
  const isIn = (history: string, commit: string): Promise<boolean> =>
    git(mirror.folder, ["merge-base", "--is-ancestor", commit, history], { signal }).then(
      () => true,
      () => false,
    );
  async function holds({ ref, tips }: OwnBranch): Promise<boolean> {
    const from = updates.find((update) => update.ref === `refs/heads/${ref}`)?.from;
    if (!from || !tips || tips.includes(from)) return true;
    for (const tip of tips) {
      if ((await isIn(from, tip)) && !(await isIn(defaultSha, tip))) return true;
    }
    return false;
  }
  const kept: OwnBranch[] = [];
  for (const branch of ownBranches) if (await holds(branch)) kept.push(branch);
  return kept;
}

/** Resolves once the binding has stored it. */
export async function record(
  { services, binding }: Exchange,
  change: Omit<Extract<BindingEvent, { type: "branches" }>, "type">,
): Promise<void> {
  if (change.own.length + change.disowned.length === 0) return;
  await services.actors.send(addressOf(binding), { type: "branches", ...change });
}
