import { setTimeout as sleep } from "node:timers/promises";
import type { Workspace } from "../../machines/repository.ts";
import type { Processes } from "../../sandbox/processes.ts";
import type { Host } from "./host.ts";

/** An agent that takes longer to kill the commands may be hung. */
const haltMs = 10_000;

/** Reaches what runs in workspaces. It boots nothing. */
export class WorkspaceProcesses {
  readonly #host: Host;

  constructor(host: Host) {
    this.#host = host;
  }

  /** Undefined if the workspace's sandbox has stopped. */
  async of({ id }: Workspace): Promise<Processes | undefined> {
    const layer = this.#host.claims.layerOf(id);
    return layer ? (await this.#host.sandboxes.find(layer))?.processes : undefined;
  }

  /**
   * The agent kills the commands, so that each gets its result. Then the sandbox stops, which holds
   * whatever the agent says. `sparesSteps` leaves that out while Berth itself works in there.
   */
  async hardStop(workspace: Workspace, { sparesSteps }: { sparesSteps: boolean }): Promise<number> {
    const halt = async (): Promise<number> => (await this.of(workspace))?.halt() ?? 0;
    const silence = sleep(haltMs, undefined, { ref: false });
    const killed = await Promise.race([halt(), silence]).catch(() => undefined);
    const layer = this.#host.claims.layerOf(workspace.id);
    if (layer && (killed === undefined || !sparesSteps)) await this.#host.sandboxes.stop(layer);
    return killed ?? 0;
  }
}
