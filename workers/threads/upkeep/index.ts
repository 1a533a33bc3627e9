import { BerthError } from "../../../actors/error.ts";
import { KeyedQueue } from "../../../storage/keyed-queue.ts";
import type { Parts } from "../parts.ts";
import { audit } from "./audit.ts";
import { holders, objection, propose, row, type UpkeepRow } from "./holders.ts";
import { reclaim } from "./reclaim.ts";
import { relieve } from "./relieve.ts";

export type { UpkeepRow };

/** Passes over many threads. They only propose: each binding decides for itself. */
export class Upkeep {
  readonly #parts: Parts;
  readonly #passes = new KeyedQueue();

  constructor(parts: Parts) {
    this.#parts = parts;
  }

  /** Does now what the bindings' own timers would. */
  async sweep(resource?: string): Promise<UpkeepRow[]> {
    const removal = { cause: "idle" } as const;
    const rows: UpkeepRow[] = [];
    for await (const holder of holders(this.#parts, resource)) {
      const reason = objection(this.#parts, holder, removal);
      rows.push(reason ? row(holder, "kept", reason) : await propose(this.#parts, holder, removal));
    }
    return rows;
  }

  /** `isOrdered`: an admin asked, so a thread's recent use does not keep its workspace. */
  reclaim(resource: string, { isOrdered = false } = {}): Promise<UpkeepRow[]> {
    return reclaim(this.#parts, resource, isOrdered);
  }

  /** One at a time, or each of a burst of attaches would evict for the same shortfall. */
  relieve(resource?: string): Promise<UpkeepRow[]> {
    return this.#passes.run("relieve", () => relieve(this.#parts, resource));
  }

  audit(): Promise<UpkeepRow[]> {
    return audit(this.#parts);
  }

  /** Ends background processes too, but no command. */
  async stopSandboxes(resource: string): Promise<UpkeepRow[]> {
    const { actors, runner } = this.#parts;
    const stops: Promise<UpkeepRow>[] = [];
    for await (const holder of holders(this.#parts, resource)) {
      if (holder.isAsleep && !runner.gate.isRunning(holder.workspace)) continue;
      const stopped = row(holder, "stopped", "ordered");
      const kept = row(holder, "kept", "workspace-busy");
      const stop = actors.rest(holder, "ordered").catch(() => false);
      stops.push(stop.then((isStopped) => (isStopped ? stopped : kept)));
    }
    return Promise.all(stops);
  }

  /** Gives the sandboxes that run their repository's new `allowHosts`. The others get it at boot. */
  async reconfigure(resource: string): Promise<void> {
    const { runner, lookout } = this.#parts;
    for await (const { workspace } of holders(this.#parts, resource)) {
      const current = await lookout.current(workspace);
      if (!runner.gate.isRunning(workspace)) continue;
      (await runner.gate.enter(current).catch(() => undefined))?.leave();
    }
  }

  async backdate(resource: string, threadKey: string, ms: number): Promise<void> {
    const { actors, lookout } = this.#parts;
    const thread = { resource, threadKey };
    const workspace = (await actors.settled(thread))?.context.workspace;
    const usedAt = workspace ? (await lookout.news({ ...thread, workspace })).usedAt : null;
    if (workspace && (await actors.send(thread, { type: "backdate", usedAt, ms }))) return;
    const message = `${threadKey} has no workspace in ${resource}. \`berth thread list\` shows who has.`;
    throw new BerthError("not-attached", message);
  }

  /** Forgets the threads that have no workspace. Their fences and their salvaged work stay. */
  async purge(resource: string, prefix: string): Promise<{ purged: string[]; keptLive: string[] }> {
    const { actors } = this.#parts;
    const purged: string[] = [];
    const keptLive: string[] = [];
    for await (const { context, tags } of actors.scan({ resource })) {
      if (!context.threadKey.startsWith(prefix) || tags.includes("unlisted")) continue;
      const isPurged = !tags.includes("holding") && (await actors.send(context, { type: "purge" }));
      (isPurged ? purged : keptLive).push(context.threadKey);
    }
    return { purged, keptLive };
  }
}
