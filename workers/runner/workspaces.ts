import { randomUUID } from "node:crypto";
import { BerthError, toFailure } from "../../actors/error.ts";
import type { Move, Moved } from "../../machines/binding-context.ts";
import type { Release } from "../../machines/binding-setup.ts";
import type { Salvage, Workspace } from "../../machines/repository.ts";
import { Checkout, type Job } from "./checkout.ts";
import { type Host, specOver } from "./host.ts";
import { basesOf, saveWork } from "./salvager.ts";
import type { WorkspaceGate } from "./workspace-gate.ts";

/** Makes, moves, salvages and removes workspaces. Each method is one step of a binding. */
export class Workspaces {
  readonly #host: Host;
  readonly #gate: WorkspaceGate;

  constructor(host: Host, gate: WorkspaceGate) {
    this.#host = host;
    this.#gate = gate;
  }

  async claimLayer(workspace: Workspace, { signal }: Job): Promise<void> {
    const { id, repository, snapshot } = workspace;
    const { claims, spares } = this.#host;
    if (!claims.layerOf(id)) {
      const spec = specOver(this.#host, repository, snapshot);
      await claims.add(id, spares.take(repository.resource, spec));
    }
    signal.throwIfAborted();
    await this.#gate.wake(workspace);
  }

  async checkOut(move: Move, job: Job): Promise<Moved> {
    const [moved, checkout] = await Promise.all([this.#arrival(move), this.#receive(move, job)]);
    await checkout.switchTo(move.target, { isLenient: move.workspace.isRestored });
    return moved;
  }

  /** Null if the workspace holds work or runs a command, and so stays where it is. */
  async advance(move: Move, job: Job): Promise<Moved | null> {
    const { workspace, target } = move;
    if (await this.#gate.isBusy(workspace)) return null;
    const moved = await this.#arrival(move);
    // The thread may have broken its `.git`. That is its own business, and no reason to fail.
    const checkout = await this.#receive(move, job).catch((error) => {
      if (!/^(file-|path-|not-a-file)/.test(toFailure(error).code)) throw error;
    });
    return (await checkout?.advance(target, workspace.sha)) ? moved : null;
  }

  async restore(workspace: Workspace, salvageId: string, job: Job): Promise<void> {
    const archive = this.#host.repositories.archive(workspace.repository.resource);
    const { bases } = await archive.recall(salvageId);
    const checkout = await this.#open(workspace, job);
    await checkout.receive(bases, basesOf(workspace));
    const archiveInGuest = checkout.temporary("salvage.tar.gz");
    await checkout.sandbox.write(archiveInGuest, archive.content(salvageId), { root: "/tmp" });
    await checkout.inGuest("restore", archiveInGuest);
  }

  /** Null if there is no work to save. On success the gate stays closed, for the removal. */
  async salvage({ workspace, threadKey, force }: Release, job: Job): Promise<Salvage | null> {
    this.#gate.close(workspace);
    try {
      const isBusy = await this.#gate.isBusy(workspace);
      if (!force && isBusy) {
        const message = "A command is still running. Wait for it, or detach with `force`.";
        throw new BerthError("workspace-busy", message);
      }
      // Not the step's own key: after a stop there is no command to join.
      const open = (): Promise<Checkout> => this.#open(workspace, { ...job, key: randomUUID() });
      return await saveWork(this.#host, { workspace, threadKey, isBusy, open });
    } catch (error) {
      this.#gate.open(workspace);
      const { code, message } = toFailure(error);
      if (code === "workspace-busy" || job.signal.aborted) throw error;
      const reason = `The work in ${threadKey} could not be saved, so its workspace stays.`;
      throw new BerthError("salvage-failed", `${reason} ${message}`, { cause: error });
    }
  }

  async removeLayer(workspace: Workspace): Promise<void> {
    const { claims, sandboxes, hold } = this.#host;
    await hold.removeWorkspace(workspace.id, async () => {
      this.#gate.close(workspace);
      const layer = claims.layerOf(workspace.id);
      if (layer) await sandboxes.remove(layer);
      await claims.remove(workspace.id);
      this.#gate.open(workspace);
    });
  }

  async #arrival({ workspace, target }: Move): Promise<Moved> {
    if (target.sha === workspace.sha) return { ...target, recipe: workspace.recipe };
    const recipe = await this.#host.recipes.of(workspace.repository, target.sha);
    return { ...target, recipe };
  }

  async #receive({ workspace, target }: Move, job: Job): Promise<Checkout> {
    const checkout = await this.#open(workspace, job);
    await checkout.receive([target.sha], basesOf(workspace));
    return checkout;
  }

  async #open(workspace: Workspace, job: Job): Promise<Checkout> {
    // A step that was cancelled must not boot a sandbox behind the one that removes it.
    job.signal.throwIfAborted();
    const { repository } = workspace;
    const mirror = this.#host.repositories.mirror(repository.resource);
    return new Checkout(await this.#gate.wake(workspace), mirror, repository, job);
  }
}
