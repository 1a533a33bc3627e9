import { randomUUID } from "node:crypto";
import { readdir } from "node:fs/promises";
import { BerthError, toFailure } from "../../actors/error.ts";
import type { Move, Moved } from "../../machines/binding/context.ts";
import { holdsWork, stillRunning } from "../../machines/binding/decide-removal.ts";
import type { Release } from "../../machines/binding/steps.ts";
import { present } from "../../machines/narrowing.ts";
import type { Salvage, Workspace } from "../../machines/repository.ts";
import { layerPaths } from "../../sandbox/layer.ts";
import type { Checkout, Job } from "./checkout.ts";
import { type Host, specOver } from "./host.ts";
import { basesOf, type Saving, saveWork } from "./salvager.ts";
import type { WorkspaceGate } from "./workspace-gate.ts";

/** Each salvage boots a sandbox and reads a whole checkout. */
const salvagesAtOnce = 2;

/** Makes, moves, salvages and removes workspaces. Each method is one step of a binding. */
export class Workspaces {
  readonly #host: Host;
  readonly #gate: WorkspaceGate;
  readonly #saving = new Set<Promise<unknown>>();

  constructor(host: Host, gate: WorkspaceGate) {
    this.#host = host;
    this.#gate = gate;
  }

  async claimLayer(workspace: Workspace, { signal }: Job): Promise<void> {
    const { id, repository, snapshot, lowers } = workspace;
    const { claims, spares, sandboxes, trees } = this.#host;
    const spec = specOver(this.#host, repository, snapshot);
    if (!claims.layerOf(id)) await claims.add(id, spares.take(repository.resource, spec), lowers);
    // Only a claim keeps a cold checkout, and one that a prune has half removed would still mount.
    if (snapshot.cold && !trees.facts(repository.resource, snapshot.id)) {
      throw new BerthError("not-serving", "Its cold checkout was removed just now. Attach again.");
    }
    signal.throwIfAborted();
    await sandboxes.wake({ layer: present(claims.layerOf(id)), ...spec });
  }

  /** Drops what a salvage found to be no work, and puts the layer on the workspace's new trees. */
  async emptyLayer(workspace: Workspace, job: Job): Promise<void> {
    const { claims, sandboxes, hold } = this.#host;
    await hold.change(async () => {
      job.signal.throwIfAborted();
      const layer = present(claims.layerOf(workspace.id));
      await sandboxes.stop(layer);
      await sandboxes.remove(layerPaths(layer).upper);
      await claims.sitOn(workspace.id, workspace.lowers);
    });
    await this.claimLayer(workspace, job);
    this.#gate.open(workspace);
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
    const checkout = await this.#gate.checkout(workspace, job);
    await checkout.receive(bases, basesOf(workspace));
    const archiveInGuest = checkout.temporary("salvage.tar.gz");
    await checkout.sandbox.write(archiveInGuest, archive.content(salvageId), { root: "/tmp" });
    await checkout.inGuest("restore", archiveInGuest);
  }

  /** Null if there is no work to save. On success the gate stays closed, for the removal. */
  async salvage(release: Release, job: Job): Promise<Salvage | null> {
    const { workspace, threadKey, force, checkpoint } = release;
    this.#gate.close(workspace);
    try {
      const activity = await this.#gate.activity(workspace);
      const isBusy = activity === "busy" || activity === "unknown";
      if (!force && isBusy) throw BerthError.from(stillRunning);
      // Not the step's own key: after a stop there is no command to join.
      const open: Saving["open"] = (options) =>
        this.#gate.checkout(workspace, { ...job, key: randomUUID() }, options);
      const saving = saveWork(this.#host, { ...release, isBusy, open });
      this.#saving.add(saving);
      const salvage = await saving.finally(() => this.#saving.delete(saving));
      job.signal.throwIfAborted();
      return salvage;
    } catch (error) {
      this.#gate.open(workspace);
      const { code, message } = toFailure(error);
      if (code === stillRunning.code || code === holdsWork.code || job.signal.aborted) throw error;
      const place = checkpoint ? `the checkpoint ${checkpoint} of ${threadKey}` : threadKey;
      const reason = `The work in ${place} could not be saved, so its workspace stays.`;
      throw new BerthError("salvage-failed", `${reason} ${message}`, { cause: error });
    }
  }

  /** Resolves when there is room for a salvage that nobody waits for. */
  async awaitTurn(): Promise<void> {
    while (this.#saving.size >= salvagesAtOnce) await Promise.race(this.#saving).catch(() => {});
  }

  /** The claim goes first. A layer that cannot be deleted now is then litter, which is swept. */
  async removeLayer(workspace: Pick<Workspace, "id">): Promise<void> {
    const { claims, sandboxes, hold } = this.#host;
    await hold.removeWorkspace(workspace.id, async () => {
      const layer = claims.layerOf(workspace.id);
      await claims.remove(workspace.id);
      if (layer) await sandboxes.remove(layer);
    });
    this.#gate.open(workspace);
  }

  /** The ids of all workspaces that have a claim. */
  claimed(): Promise<string[]> {
    return readdir(this.#host.layout.workspaces);
  }

  /** Stops a workspace's sandbox, and tells whether anything was written in it. */
  async isWritten(id: string): Promise<boolean> {
    const { claims, sandboxes } = this.#host;
    const layer = claims.layerOf(id);
    if (layer) await sandboxes.stop(layer);
    return layer !== undefined && sandboxes.isWritten(layer);
  }

  async #arrival({ workspace, target }: Move): Promise<Moved> {
    if (target.sha === workspace.sha) return { ...target, recipe: workspace.recipe };
    const recipe = await this.#host.recipes.of(workspace.repository, target.sha);
    return { ...target, recipe };
  }

  async #receive({ workspace, target }: Move, job: Job): Promise<Checkout> {
    const checkout = await this.#gate.checkout(workspace, job);
    await checkout.receive([target.sha], basesOf(workspace));
    return checkout;
  }
}
