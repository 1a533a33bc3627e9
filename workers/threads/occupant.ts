import { BerthError } from "../../actors/error.ts";
import type { Thread } from "../../machines/binding/context.ts";
import type { Run } from "../../machines/binding/decide-removal.ts";

export type Why = "attach" | "command" | "file" | "op" | "run";

/** A thread that was at work lately. */
export interface Occupant extends Thread {
  resident: number;
  run: Run | null;
  /** Its calls in flight, and commands that outlived their calls. */
  holds: Set<{ why: Why }>;
  usedAt: number;
  /** When it last took its slot. */
  since: number;
  /** Its sandbox may run, and has not been asked to stop. */
  isAwake: boolean;
}

/** One line of a resident's workload. */
export interface SlotHolder {
  threadKey: string;
  resident: number;
  runId: string | null;
  why: Why;
  since: string;
}

const namedHolders = 16;

export function newOccupant({ resource, threadKey }: Thread, resident: number): Occupant {
  const holds = new Set<{ why: Why }>();
  return { resource, threadKey, resident, run: null, holds, usedAt: 0, since: 0, isAwake: false };
}

/** Between its calls, a run keeps its slot until its deadline; with none, until it goes idle. */
export function reservedUntil({ run, usedAt }: Occupant, idleMs: number): number {
  return run ? (run.endsAt ?? usedAt + idleMs) : 0;
}

export function holderOf({ threadKey, resident, run, holds, since }: Occupant): SlotHolder {
  const [{ why } = { why: "run" as const }] = holds;
  return { threadKey, resident, runId: run?.id ?? null, why, since: new Date(since).toISOString() };
}

export function residentFull(
  resource: string,
  resident: number,
  workload: SlotHolder[],
): BerthError {
  const holders = workload.filter((holder) => holder.resident === resident);
  const names = holders.slice(0, namedHolders).map(({ threadKey, why }) => `${threadKey} (${why})`);
  const problem = `Resident ${resident} of ${resource} has ${holders.length} active threads`;
  const advice = "Try again soon, detach one of them, or give the repository more residents.";
  return new BerthError("resident-full", `${problem}: ${names.join(", ")}. ${advice}`, {
    details: { resident, holders },
  });
}
