import { readdirSync, readFileSync, rmSync, statSync, writeFileSync } from "node:fs";
import { guestPaths } from "./layout.ts";

/** Past either bound, the oldest results go. */
const journalLimit = { results: 1024, bytes: 32 * 1024 * 1024 };

/** The size of each kept result, oldest first. Read at the first save, which keeps boot short. */
let sizes: Map<string, number> | undefined;
let totalBytes = 0;

const pathOf = (id: string): string => `${guestPaths.journal}/${id}`;

/** Keeps a finished command's frames in the layer. */
export function saveResult(id: string, frames: Buffer): void {
  sizes ??= listResults();
  for (const [oldest, bytes] of sizes) {
    if (sizes.size < journalLimit.results && totalBytes + frames.length <= journalLimit.bytes)
      break;
    rmSync(pathOf(oldest), { force: true });
    sizes.delete(oldest);
    totalBytes -= bytes;
  }
  writeFileSync(pathOf(id), frames);
  sizes.set(id, frames.length);
  totalBytes += frames.length;
}

export function loadResult(id: string): Buffer | undefined {
  try {
    return readFileSync(pathOf(id));
  } catch {
    return undefined;
  }
}

function listResults(): Map<string, number> {
  const results = readdirSync(guestPaths.journal)
    .map((id) => ({ id, stats: statSync(pathOf(id)) }))
    .sort((a, b) => a.stats.mtimeMs - b.stats.mtimeMs);
  totalBytes = results.reduce((sum, { stats }) => sum + stats.size, 0);
  return new Map(results.map(({ id, stats }) => [id, stats.size]));
}
