import { existsSync } from "node:fs";
import { mkdir } from "node:fs/promises";
import { setTimeout as sleep } from "node:timers/promises";
import { BerthError, toFailure } from "../../actors/error.ts";
import type { Activity } from "../../machines/binding/decide-removal.ts";
import type { Workspace } from "../../machines/repository.ts";
import { isArchiveUseless } from "../../machines/resident/healing.ts";
import type { Sandbox } from "../../sandbox/contract.ts";
import { layerPaths } from "../../sandbox/layer.ts";
import { Checkout, type Job } from "./checkout.ts";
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
    await this.#host.trees.restoreMissing(workspace.repository, workspace.lowers).catch(stranded);
    const spec = specOver(this.#host, workspace.repository, workspace);
    return this.#host.sandboxes.wake({ layer: this.presentLayer(workspace), ...spec });
  }

  /** `isBare` shows the layer alone, without the trees below it. Its sandbox must be stopped. */
  async checkout(workspace: Workspace, job: Job, { isBare = false } = {}): Promise<Checkout> {
    // A step that was cancelled must not boot a sandbox behind the one that removes it.
    job.signal.throwIfAborted();
    const { repository } = workspace;
    const sandbox = await (isBare ? this.#wakeBare(workspace) : this.wake(workspace));
    const mirror = this.#host.repositories.mirror(repository.resource);
    return new Checkout(sandbox, mirror, repository, job);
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

  /** A boot would make the missing folders, and the thread would never learn of its loss. */
  presentLayer(workspace: Workspace): string {
    const layer = this.#layerOf(workspace);
    if (layer) return layer;
    throw new BerthError("workspace-lost", "Its layer is no longer on the disk.");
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

  async #wakeBare(workspace: Workspace): Promise<Sandbox> {
    const layer = this.presentLayer(workspace);
    // With no lower at all, the layer's notes of deleted files would show as devices.
    const { empty } = layerPaths(layer);
    await mkdir(empty, { recursive: true });
    const spec = specOver(this.#host, workspace.repository, workspace);
    return this.#host.sandboxes.wake({ ...spec, layer, lowers: [empty] });
  }

  #layerOf({ id }: Workspace): string | undefined {
    const layer = this.#host.claims.layerOf(id);
    return layer && existsSync(layerPaths(layer).upper) ? layer : undefined;
  }
}

function stranded(error: unknown): never {
  if (!isArchiveUseless(toFailure(error))) throw error;
  const problem = "The snapshot under this workspace is gone from disk, and has no usable archive.";
  const advice = "Detach, which saves the thread's work, and attach with `restore`.";
  throw new BerthError("workspace-stranded", `${problem} ${advice}`, { cause: error });
}
