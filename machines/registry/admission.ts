import type { Failure } from "../../actors/error.ts";
import type { Address } from "../../actors/index.ts";

/** There is one registry. */
export const registryAddress: Address = { machine: "registry", id: "fleet" };

/** How many residents each registered repository counts for. */
export type Slots = Record<string, number>;

/** What is known of a repository that could make room for another. */
export interface Occupant {
  resource: string;
  usedAt: number;
  /** Why it cannot go now, however long it has been idle. */
  busy: string | null;
}

export interface Application {
  resource: string;
  residents: number;
  /** Whether the repository must be unregistered so far, or must be registered. */
  isNew: boolean;
  cap: number;
  /** Null unless the admin asked to evict. */
  eviction: { occupants: Occupant[]; idleMs: number } | null;
}

export type Admission = { evicted: string[] } | { refusal: Failure };

export function notOnboarded(resource: string): Failure {
  const message = `${resource} is not onboarded. Add it with \`berth repo onboard\`.`;
  return { code: "not-onboarded", message };
}

/** Evicts no repository unless that makes room enough. */
export function decideAdmission(slots: Slots, application: Application, now: number): Admission {
  const { resource, residents, isNew, cap, eviction } = application;
  const held = slots[resource];
  if (!isNew && held === undefined) return { refusal: notOnboarded(resource) };
  if (isNew && held !== undefined) {
    const message = `${resource} is already onboarded. Reconfigure it, or offboard it first.`;
    return { refusal: { code: "already-onboarded", message } };
  }
  // A cap that was lowered stops growth, and nothing else.
  if (residents <= (held ?? 0)) return { evicted: [] };

  const used = Object.values(slots).reduce((sum, count) => sum + count, 0);
  let lacking = used - (held ?? 0) + residents - cap;
  const evicted: string[] = [];
  const rejected: { resource: string; reason: string }[] = [];
  for (const occupant of (eviction?.occupants ?? []).toSorted((a, b) => a.usedAt - b.usedAt)) {
    const count = slots[occupant.resource];
    if (lacking <= 0 || !count || occupant.resource === resource) continue;
    const reason = whyItStays(occupant, eviction?.idleMs ?? 0, now);
    if (reason) {
      rejected.push({ resource: occupant.resource, reason });
    } else {
      evicted.push(occupant.resource);
      lacking -= count;
    }
  }
  if (lacking <= 0) return { evicted };

  const problem = `${used} of ${cap} residents are in use, so there is no room for ${resource}.`;
  const advice = eviction
    ? ["Too few can be evicted.", ...rejected.map((one) => `${one.resource} ${one.reason}.`)]
    : ["Offboard one, send evictColdest, ask for `residents: 0`, or raise residentCap."];
  const message = `${problem} ${advice.join("\n")}`;
  return { refusal: { code: "resident-cap", message, details: { cap, rejected } } };
}

function whyItStays({ busy, usedAt }: Occupant, idleMs: number, now: number): string | null {
  if (busy || now - usedAt >= idleMs) return busy;
  const minutes = (ms: number): number => Math.floor(ms / 60_000);
  return `was used ${minutes(now - usedAt)} min ago, and must be idle for ${minutes(idleMs)} min`;
}
