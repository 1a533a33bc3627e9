import { afterAll, expect, vi } from "vitest";
import { processesUsing, startBerth } from "./berth.ts";
import { removeScratch } from "./repository.ts";

/** One server for a test file. When the file ends, stopping it must leave nothing running. */
export async function useBerth(options = {}) {
  const berth = await startBerth(options);
  afterAll(async () => {
    await berth.stop();
    await vi.waitFor(() => expect(processesUsing(berth.data)).toEqual([]), 30_000);
    removeScratch();
  });
  return berth;
}
