import { isAt, needsInstall, newWorkspace } from "../../machines/binding/context.ts";
import type { Workspace } from "../../machines/repository.ts";
import type { Admission } from "./admission.ts";
import type { ThreadPorts } from "./options.ts";

/** No thread's workspace has such an id, so one that is found after a crash is known for litter. */
const prefix = "op-";

/** Workspaces for one operation each. They belong to no thread, and are never salvaged. */
export class Disposables {
  readonly #ports: ThreadPorts;
  readonly #admission: Admission;
  readonly #live = new Set<string>();

  constructor(ports: ThreadPorts, admission: Admission) {
    this.#ports = ports;
    this.#admission = admission;
  }

  static isDisposable(id: string): boolean {
    return id.startsWith(prefix);
  }

  async with<Result>(
    resource: string,
    ref: string | undefined,
    use: (workspace: Workspace) => Promise<Result>,
  ): Promise<Result> {
    const { residents, runner, newId } = this.#ports;
    const id = prefix + newId();
    const first = await residents.serving(resource);
    runner.repositories.mirror(resource).expect(first.repository.url);
    const target = await runner.repositories.resolve(resource, ref ?? first.snapshot.ref);
    const thread = { resource, threadKey: id.replace("-", ":") };
    const { leave } = await this.#admission.place(thread, null, "op");
    this.#live.add(id);
    try {
      await this.#admission.admitWorkspace(first.repository);
      const job = { key: id, signal: new AbortController().signal };
      // The wait for a slot may have outlasted the snapshot.
      let workspace = newWorkspace(id, await residents.serving(resource));
      await runner.workspaces.claimLayer(workspace, job);
      if (!isAt(workspace, target)) await runner.workspaces.checkOut({ workspace, target }, job);
      // The snapshot may have been built before an admin changed the commands.
      const recipe = await runner.recipes.of(workspace.repository, target.sha);
      workspace = { ...workspace, ...target, recipe };
      if (needsInstall(workspace)) {
        const lowers = await runner.dependencies.reconcile(workspace, job);
        workspace = { ...workspace, lowers, installed: workspace.recipe.lockfileHash };
      }
      return await use(workspace);
    } finally {
      // What cannot be removed now is swept later, and must not cost the caller its result.
      await runner.workspaces.removeLayer({ id }).catch(() => {});
      this.#live.delete(id);
      leave();
    }
  }

  /** Lends ids to claim layers under. Those that still have one afterwards are removed. */
  async withIds<Result>(count: number, use: (ids: string[]) => Promise<Result>): Promise<Result> {
    const { runner, newId } = this.#ports;
    const ids = Array.from({ length: count }, () => prefix + newId());
    for (const id of ids) this.#live.add(id);
    try {
      return await use(ids);
    } finally {
      await Promise.allSettled(ids.map((id) => runner.workspaces.removeLayer({ id })));
      for (const id of ids) this.#live.delete(id);
    }
  }

  /** Removes those that a crash left, and answers their ids. */
  async sweep(): Promise<string[]> {
    const { workspaces } = this.#ports.runner;
    const claimed = await workspaces.claimed();
    const left = claimed.filter((id) => Disposables.isDisposable(id) && !this.#live.has(id));
    for (const id of left) await workspaces.removeLayer({ id });
    return left;
  }
}
