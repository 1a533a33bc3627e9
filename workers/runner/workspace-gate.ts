import { existsSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { BerthError } from "../../actors/error.ts";
import type { Activity } from "../../machines/decide-removal.ts";
import type { Workspace } from "../../machines/repository.ts";
import type { Sandbox } from "../../sandbox/contract.ts";
import { layerPaths } from "../../sandbox/layer.ts";
import { type Host, specOver } from "./host.ts";

/** A sandbox that takes longer to say what runs in it may be hung. */
const answerMs = 10_000;

/** A call's use of a workspace's sandbox. */
export interface Visit {
  sandbox: Sandbox;
  leave(): void;
}

export function notAttached(): BerthError {
  const message = "This thread has no workspace. Attach it first.";
  return new BerthError("not-attached", message, { details: { needs: "attach" } });
}

/**
 * The way from a thread's calls to its sandbox. It closes before a salvage, since a call that had
 * already passed the binding's check could otherwise write after the work was read.
 */
export class WorkspaceGate {
  readonly #host: Host;
  readonly #visits = new Set<{ workspace: Workspace }>();
  readonly #closed = new Set<string>();

  constructor(host: Host) {
    this.#host = host;
  }

  async enter(workspace: Workspace): Promise<Visit> {
    if (this.#closed.has(workspace.id)) throw notAttached();
    const visit = { workspace };
    const leave = (): void => void this.#visits.delete(visit);
    this.#visits.add(visit);
    try {
      const sandbox = await this.wake(workspace);
      if (this.#closed.has(workspace.id)) throw notAttached();
      return { sandbox, leave };
    } catch (error) {
      leave();
      throw error;
    }
  }

  /** The sandbox, for Berth's own steps: they pass a closed gate. */
  async wake(workspace: Workspace): Promise<Sandbox> {
    await this.#host.trees.restoreMissing(workspace.repository, workspace.lowers);
    const layer = this.#layerOf(workspace);
    // A boot would make the missing folders, and the thread would never learn of its loss.
    if (!layer) throw new BerthError("workspace-lost", "Its layer is no longer on the disk.");
    const spec = specOver(this.#host, workspace.repository, workspace);
    return this.#host.sandboxes.wake({ layer, ...spec });
  }

  close({ id }: Pick<Workspace, "id">): void {
    this.#closed.add(id);
  }

  open({ id }: Pick<Workspace, "id">): void {
    this.#closed.delete(id);
  }

  /** Whether a call is inside, or a command whose caller has left still runs. */
  async isBusy(workspace: Workspace): Promise<boolean> {
    if (this.#isVisited(workspace)) return true;
    const layer = this.#host.claims.layerOf(workspace.id);
    const sandbox = layer ? await this.#host.sandboxes.find(layer) : undefined;
    return sandbox !== undefined && (await sandbox.running()) > 0;
  }

  async activity(workspace: Workspace): Promise<Activity> {
    if (this.#isVisited(workspace)) return "busy";
    const layer = this.#host.claims.layerOf(workspace.id);
    const ask = async (): Promise<Activity> => {
      if (!layer || (await this.#host.sandboxes.isQuiet(layer))) return "quiet";
      return (await this.isBusy(workspace)) ? "busy" : "background";
    };
    const silence = sleep(answerMs, "unknown" as const, { ref: false });
    return Promise.race([ask(), silence]).catch(() => "unknown");
  }

  isLost(workspace: Workspace): boolean {
    return this.#layerOf(workspace) === undefined;
  }

  isRunning({ id }: Workspace): boolean {
    const layer = this.#host.claims.layerOf(id);
    return layer !== undefined && this.#host.sandboxes.isRunning(layer);
  }

  /** Stops the sandbox, unless a call is inside. A later call boots it again. */
  async stop(workspace: Workspace): Promise<void> {
    const layer = this.#host.claims.layerOf(workspace.id);
    if (layer && !this.#isVisited(workspace)) await this.#host.sandboxes.stop(layer);
  }

  inFlight(resource: string): number {
    const visits = [...this.#visits];
    return visits.filter(({ workspace }) => workspace.repository.resource === resource).length;
  }

  #isVisited({ id }: Workspace): boolean {
    return [...this.#visits].some(({ workspace }) => workspace.id === id);
  }

  #layerOf({ id }: Workspace): string | undefined {
    const layer = this.#host.claims.layerOf(id);
    return layer && existsSync(layerPaths(layer).upper) ? layer : undefined;
  }
}
