import type { OpenActorsOptions, StoredActors } from "./runtime/assemble.ts";

export * from "../actors/index.ts";
export type { Limits } from "../actors/limits.ts";
export type { OpenActorsOptions, StoredActors };

/**
 * Runs XState machines as durable actors, stored in a data folder.
 *
 * @example
 * const actors = await openActors({ data: "./data", machines: new URL("./machines.js", import.meta.url) });
 * await actors.send({ machine: "order", id: "17" }, { type: "pay" }, { input: { cents: 500 } });
 */
export async function openActors(options: OpenActorsOptions): Promise<StoredActors> {
  // Modules of machines import this file in every pool thread, which needs no database or queue.
  const { assemble } = await import("./runtime/assemble.ts");
  return assemble(options);
}
