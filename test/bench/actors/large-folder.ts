import { execFileSync } from "node:child_process";
import { createHash } from "node:crypto";
import { cpSync, existsSync, readFileSync, renameSync, rmSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { openActors } from "berth-runtime/actors";
import { scratch } from "../../support/repository.ts";
import { note } from "../measure.ts";
import { machinesPath } from "./counters.ts";

export const storedCounters = 1_000_000;
const pendingTimers = 100_000;
const dayMs = 86_400_000;

const cache = fileURLToPath(new URL("../../../.tools/scale", import.meta.url));
const schemaPath = new URL("../../../storage/actors/schema.ts", import.meta.url);

/** A data folder of a million counters, and of alarms whose timers are weeks away. */
export async function copyOfLargeFolder() {
  // A folder lasts for a day, so that its events never pass their retention nor its timers fall due.
  const key = createHash("sha256")
    .update(readFileSync(schemaPath))
    .update(readFileSync(machinesPath))
    .update(String(Math.floor(Date.now() / dayMs)))
    .digest("hex");
  const folder = join(cache, key.slice(0, 16));
  if (!existsSync(folder)) {
    note(`Storing ${storedCounters} actors and ${pendingTimers} timers in ${folder}`);
    rmSync(cache, { recursive: true, force: true });
    await fill(`${folder}.new`);
    renameSync(`${folder}.new`, folder);
  }
  const copy = scratch("large");
  cpSync(folder, copy, { recursive: true });
  // Or the server's first fsync would pay for the copy.
  execFileSync("sync", ["--file-system", copy]);
  return copy;
}

async function fill(data: string) {
  const actors = await openActors({ data, machines: machinesPath });
  const firstDueAt = Date.now() + 30 * dayMs;
  try {
    await times(storedCounters, (n) => actors.create({ machine: "counter", id: String(n) }));
    await times(pendingTimers, (n) => {
      const set = { type: "set", dueAt: firstDueAt + n * 1000 };
      return actors.send({ machine: "alarm", id: `pending-${n}` }, set, { input: {} });
    });
  } finally {
    await actors.close();
  }
}

/** Keeps enough calls in flight to fill every batch. */
function times(count: number, work: (n: number) => Promise<unknown>) {
  let next = 0;
  const drain = async () => {
    while (next < count) await work(next++);
  };
  return Promise.all(Array.from({ length: 2000 }, drain));
}
