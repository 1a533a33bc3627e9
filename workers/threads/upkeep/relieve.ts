import type { Thread } from "../../../machines/binding/context.ts";
import { idleFor } from "../../../machines/binding/decide-removal.ts";
import type { Parts } from "../parts.ts";
import { holders, objection, propose, type UpkeepRow } from "./holders.ts";

const removal = { cause: "disk-pressure" } as const;

/**
 * Evicts the idlest workspaces until an attach fits on the host, and within the budget of `only`
 * that repository, or else of each.
 */
export async function relieve(parts: Parts, only?: string): Promise<UpkeepRow[]> {
  const { actors, residents, runner, clock } = parts;
  const candidates: (Thread & { idleMs: number })[] = [];
  for await (const holder of holders(parts)) {
    if (objection(parts, holder, removal)) continue;
    const { resource, threadKey } = holder;
    candidates.push({ resource, threadKey, idleMs: idleFor(holder, clock.now()) });
  }

  async function isShort(resource: string): Promise<boolean> {
    const budgeted =
      resource === (only ?? resource)
        ? await residents.repository(resource).catch(() => undefined)
        : undefined;
    return (await runner.capacity.shortfall(budgeted)) > 0;
  }

  const rows: UpkeepRow[] = [];
  const fitting = new Set<string>();
  for (const thread of candidates.sort((a, b) => b.idleMs - a.idleMs)) {
    if (fitting.has(thread.resource) || !(await isShort(thread.resource))) {
      fitting.add(thread.resource);
      continue;
    }
    const workspace = (await actors.get(thread))?.context.workspace;
    if (workspace) rows.push(await propose(parts, { ...thread, workspace }, removal));
  }
  return rows;
}
