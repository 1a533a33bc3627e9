import { toFailure } from "../../actors/error.ts";
import { faultOf } from "../../machines/resident/healing.ts";
import type { Runner } from "../runner/index.ts";
import type { Fleet } from "../steps/fleet.ts";
import type { UpkeepRow } from "../threads/upkeep/index.ts";
import type { ResidentView } from "./view.ts";

/** Each pass is kept in the registry's snapshot. */
const maxFindings = 100;

/** Compares the records with the host, and mends what differs. One check's failure stops no other. */
export async function inspect(runner: Runner, fleet: Fleet): Promise<string[]> {
  const { residents, upkeep } = fleet;
  const checks: (() => Promise<string[]>)[] = [
    () => runner.sandboxes.audit(),
    () => shedSpares(runner),
    async () => (await runner.sweepLayers()).map((layer) => `Removed the stray layer ${layer}.`),
    async () => describe(await upkeep.audit()),
    async () => describe(await upkeep.relieve()),
    async () => (await fleet.expireSalvages()).map((id) => `The salvage ${id} has expired.`),
    ...(await residents.all()).map(
      ({ id }) =>
        async () =>
          checkResident(await residents.get(id), runner, fleet),
    ),
  ];
  const findings: string[] = [];
  for (const check of checks) {
    findings.push(
      ...(await check().catch((error) => [`A check failed: ${toFailure(error).message}`])),
    );
  }
  return findings.slice(0, maxFindings);
}

async function shedSpares(runner: Runner): Promise<string[]> {
  if (!runner.capacity.isShortOfMemory()) return [];
  await runner.shedSpares();
  return ["Memory is short, so no spare is kept."];
}

async function checkResident(
  { id, tags, context }: ResidentView,
  runner: Runner,
  { residents }: Fleet,
): Promise<string[]> {
  const { repository, snapshot } = context;
  // A removal that passed its deadline may not have got as far as the spares.
  if (tags.includes("cold") || tags.includes("down")) await runner.dropSpares(id);
  if (tags.includes("down") && faultOf(context) === "berth") {
    const after = await residents.send(id, { type: "refresh" });
    return after.tags.includes("down") ? [] : [`${id} was down, and is being rebuilt.`];
  }
  if (!tags.includes("serving") || !repository || !snapshot) return [];
  // Before anything is awaited, so that a snapshot that has been replaced gets no spares.
  runner.keepSpares(repository, snapshot);
  if (await runner.snapshots.isWhole(repository, snapshot)) return [];
  await residents.send(id, { type: "lost" });
  return [`The snapshot of ${id} is gone from disk, and is being restored.`];
}

function describe(rows: UpkeepRow[]): string[] {
  return rows.map(
    ({ resource, threadKey, action, reason }) =>
      `${threadKey} in ${resource} was ${action}: ${reason}`,
  );
}
