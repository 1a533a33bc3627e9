import type { Workspace } from "../../machines/repository.ts";
import { Checkout, type Job } from "./checkout.ts";
import type { Host } from "./host.ts";
import type { WorkspaceGate } from "./workspace-gate.ts";

/** Gives workspaces the dependencies that their commits call for. */
export class Dependencies {
  readonly #host: Host;
  readonly #gate: WorkspaceGate;

  constructor(host: Host, gate: WorkspaceGate) {
    this.#host = host;
    this.#gate = gate;
  }

  /** Answers the trees that the workspace sits on from now on. */
  async reconcile(workspace: Workspace, job: Job): Promise<string[]> {
    const { repository, recipe, lowers } = workspace;
    job.signal.throwIfAborted();
    const mirror = this.#host.repositories.mirror(repository.resource);
    await new Checkout(await this.#gate.wake(workspace), mirror, repository, job).install(recipe);
    return lowers;
  }
}
