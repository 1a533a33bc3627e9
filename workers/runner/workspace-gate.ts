import { BerthError } from "../../actors/error.ts";
import type { Workspace } from "../../machines/repository.ts";
import type { Sandbox } from "../../sandbox/contract.ts";
import { type Host, specOver } from "./host.ts";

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
      return { sandbox: await this.wake(workspace), leave };
    } catch (error) {
      leave();
      throw error;
    }
  }

  /** The sandbox, for Berth's own steps: they pass a closed gate. */
  async wake(workspace: Workspace): Promise<Sandbox> {
    const layer = this.#host.claims.layerOf(workspace.id);
    if (!layer) throw notAttached();
    const spec = specOver(this.#host, workspace.repository, workspace);
    return this.#host.sandboxes.wake({ layer, ...spec });
  }

  close({ id }: Workspace): void {
    this.#closed.add(id);
  }

  open({ id }: Workspace): void {
    this.#closed.delete(id);
  }

  /** Whether a call is inside, or a command whose caller has left still runs. */
  async isBusy({ id }: Workspace): Promise<boolean> {
    if ([...this.#visits].some(({ workspace }) => workspace.id === id)) return true;
    const layer = this.#host.claims.layerOf(id);
    const sandbox = layer ? await this.#host.sandboxes.find(layer) : undefined;
    return sandbox !== undefined && (await sandbox.running()) > 0;
  }

  inFlight(resource: string): number {
    const visits = [...this.#visits];
    return visits.filter(({ workspace }) => workspace.repository.resource === resource).length;
  }
}
