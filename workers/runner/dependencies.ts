import { randomUUID } from "node:crypto";
import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { BerthError } from "../../actors/error.ts";
import type { Workspace } from "../../machines/repository.ts";
import { layerPaths } from "../../sandbox/layer.ts";
import { entryAt, makeWhiteouts, removeEntries } from "../../storage/trees/guest-tree.ts";
import type { Checkout, Job } from "./checkout.ts";
import type { Host } from "./host.ts";
import { digest, setOf } from "./recipes.ts";
import { completeInstall } from "./snapshots/complete-install.ts";
import type { DependencySets } from "./snapshots/dependency-sets.ts";
import { readPaths, writePaths } from "./snapshots/guest-lists.ts";
import type { SetOrder } from "./snapshots/install-set.ts";
import { ofKind } from "./snapshots/trees.ts";
import { notAttached, type WorkspaceGate } from "./workspace-gate.ts";

/** Gives workspaces the dependencies that their commits call for. */
export class Dependencies {
  readonly #host: Host;
  readonly #gate: WorkspaceGate;
  readonly #sets: DependencySets;

  constructor(host: Host, gate: WorkspaceGate, sets: DependencySets) {
    this.#host = host;
    this.#gate = gate;
    this.#sets = sets;
  }

  /** Answers the trees that the workspace sits on from now on. */
  async reconcile(workspace: Workspace, job: Job): Promise<string[]> {
    const { id, repository, recipe, snapshot, sha } = workspace;
    const set = setOf(recipe);
    const old = [...new Set([...snapshot.lowers, ...workspace.lowers])];
    if (!set && !ofKind("dependencies", old)) return workspace.lowers;

    // Claimed before it exists, so that it is never pruned between its install and its use.
    await this.#host.claims.sitOn(id, [set ?? [], old].flat());
    const tip = { ref: snapshot.ref, sha };
    const order = { repository, recipe, tip, near: snapshot.lowers, isForThread: true };
    await this.#sets.obtain(order, job);

    this.#gate.close(workspace);
    try {
      await this.#checkIdle(workspace, job);
      // Not the step's own key: after a stop there is no command to join.
      const lowers = await this.#moveOntoSet(workspace, order, { ...job, key: randomUUID() });
      this.#sets.archiveSoon(
        order,
        lowers.filter((name) => !snapshot.lowers.includes(name)),
      );
      return lowers;
    } finally {
      this.#gate.open(workspace);
    }
  }

  /** What runs when this step is repeated after a kill is its own install, and may be ended. */
  async #checkIdle(workspace: Workspace, { key }: Job): Promise<void> {
    const layer = this.#host.claims.layerOf(workspace.id);
    if (!layer) throw notAttached();
    const mover = join(layer, "mover");
    if (existsSync(mover) && readFileSync(mover, "utf8") === key) return;
    if (await this.#gate.isBusy(workspace)) {
      const message =
        "This commit has other dependencies, and a command is still running. Wait for it.";
      throw new BerthError("workspace-busy", message);
    }
    writeFileSync(mover, key);
  }

  /** The workspace keeps its layer, less what earlier installs left there. */
  async #moveOntoSet(workspace: Workspace, order: SetOrder, job: Job): Promise<string[]> {
    const { claims, sandboxes, trees } = this.#host;
    const { id, repository, recipe, snapshot } = workspace;
    const layer = claims.layerOf(id);
    if (!layer) throw notAttached();
    const involved = [...new Set([setOf(recipe) ?? [], snapshot.lowers, workspace.lowers].flat())];
    const roots = involved.flatMap((name) => trees.facts(repository.resource, name)?.roots ?? []);

    // Nothing of the thread's may write while its work is told from the install's.
    if (!(await sandboxes.isQuiet(layer))) await sandboxes.stop(layer);
    const before = await this.#gate.checkout(workspace, job);
    const notes = before.temporary("own-work.json");
    const stale = await this.#staleAmong([...new Set(roots)], before, notes);
    await sandboxes.stop(layer);

    const checkout = snapshot.lowers.filter((name) => !ofKind("dependencies", [name]));
    const mask = await this.#mask(workspace, involved, checkout, stale);
    const lowers = [setOf(recipe) ?? [], mask ?? [], checkout].flat();
    await removeEntries(layerPaths(layer).upper, stale);
    try {
      const after = await this.#gate.checkout({ ...workspace, lowers }, job);
      await completeInstall(this.#host, order, after, layer);
      await after.inGuest("recordInstalled", notes);
    } catch (error) {
      // The binding keeps the old trees, and the next call must find the sandbox on those.
      await sandboxes.stop(layer);
      throw error;
    }
    return lowers;
  }

  /** Those of the sets' paths that hold nothing of the thread's. */
  async #staleAmong(roots: string[], checkout: Checkout, notes: string): Promise<string[]> {
    const list = checkout.temporary("roots");
    await writePaths(checkout.sandbox, list, roots);
    await checkout.inGuest("leaveSet", list, notes);
    const stale = new Set(await readPaths(checkout.sandbox, list, { root: "/tmp" }));
    return roots.filter((root) => stale.has(root));
  }

  /** A tree that hides what the snapshot's build wrote into its own set, if it wrote anything. */
  async #mask(
    { id, repository: { resource }, sha }: Workspace,
    involved: string[],
    below: string[],
    stale: string[],
  ): Promise<string | undefined> {
    const { trees, claims, sandboxes } = this.#host;
    const folders = below.map((name) => trees.path(resource, name));
    const hidden = stale.filter((path) => folders.some((folder) => entryAt(folder, path))).sort();
    if (hidden.length === 0) return undefined;
    const name = `mask-${digest(resource, hidden)}`;
    await claims.sitOn(id, [name, ...involved]);
    await trees.add(resource, name, { sha, lineage: name }, async () => {
      const draft = trees.workshop(resource, name);
      await sandboxes.remove(draft);
      await makeWhiteouts(draft, hidden, String(folders[0]));
      return draft;
    });
    return name;
  }
}
