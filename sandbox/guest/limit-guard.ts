import { ProcessGroup } from "./process-group.ts";
import type { LimitName } from "./wire.ts";

/** Forks fail a little past the limit, so the count is in no hurry. */
const countIntervalMs = 250;

let processLimit = Number.POSITIVE_INFINITY;
let backgroundLimit: LimitName | undefined;

export function startLimitGuard(): void {
  setInterval(enforceProcessLimit, countIntervalMs);
}

export function setProcessLimit(count: number): void {
  processLimit = count;
}

/** The limit at which a background process was killed, told once, with the next result. */
export function takeBackgroundLimit(): LimitName | undefined {
  const limit = backgroundLimit;
  backgroundLimit = undefined;
  return limit;
}

export async function enforceProcessLimit(): Promise<void> {
  const groups = ProcessGroup.active();
  const count = groups.reduce((sum, group) => sum + group.countThreads(), 0);
  if (count > processLimit && !groups.some((group) => group.killing)) await enforce("processes");
}

/** Kills the command that uses the most, or for disk, which has no owner, all. Answers how many. */
export async function enforce(limit: LimitName): Promise<number> {
  const use = (group: ProcessGroup): number =>
    limit === "memory" ? group.countResidentPages() : group.countThreads();
  const ranked = ProcessGroup.active()
    .map((group) => ({ group, use: use(group) }))
    .sort((a, b) => b.use - a.use);
  const culprits = limit === "memory" || limit === "processes" ? ranked.slice(0, 1) : ranked;
  for (const { group } of culprits) {
    if (group.hasCommand) group.limit = limit;
    else backgroundLimit = limit;
  }
  await Promise.all(culprits.map(({ group }) => group.kill()));
  return culprits.length;
}
