import { decideFate, type Fate } from "../../../machines/binding/decide-fate.ts";
import type { Parts } from "../parts.ts";
import { type Holder, holders, objection, propose, row, type UpkeepRow } from "./holders.ts";

/** Evicts the workspaces whose branches were merged or deleted. The forge is asked once a branch. */
export async function reclaim(
  parts: Parts,
  resource: string,
  isOrdered: boolean,
): Promise<UpkeepRow[]> {
  const { forges, repositories } = parts.runner;
  const { url } = await parts.residents.repository(resource);
  const fates = new Map<string, Fate>();

  async function judge(holder: Holder): Promise<string> {
    const { ref, snapshot, isRestored } = holder.workspace;
    // Work is often restored onto a finished branch, and must not be taken away again for that.
    if (isRestored) return "restored";
    // Read for each thread, since one may have fetched its new branch during this pass.
    const branches = await repositories.mirror(resource).branches();
    if (branches.size === 0) return "empty-mirror";
    const tip = branches.get(ref);
    if (tip && ref === snapshot.ref) return "default-ref";
    const known = objection(parts, holder, { cause: "gone", isOrdered }) ?? fates.get(ref);
    if (known) return known;
    const fate = decideFate(
      tip,
      tip ? await forges.pullRequests(url, ref).catch(() => null) : null,
    );
    fates.set(ref, fate);
    return fate;
  }

  const rows: UpkeepRow[] = [];
  for await (const holder of holders(parts, resource)) {
    const cause = await judge(holder);
    const isFinished = cause === "merged" || cause === "gone";
    rows.push(
      isFinished ? await propose(parts, holder, { cause, isOrdered }) : row(holder, "kept", cause),
    );
  }
  return rows;
}
