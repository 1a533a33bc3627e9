import { BerthError } from "../../actors/error.ts";
import type { BindingContext, Thread } from "../../machines/binding-context.ts";
import type { Held } from "../../machines/binding-steps.ts";
import { decideFate } from "../../machines/decide-fate.ts";
import { decideRemoval, idleFor, type Removal, seenInUse } from "../../machines/decide-removal.ts";
import type { Repository } from "../../machines/repository.ts";
import { type BindingActors, isSettled } from "./binding-actors.ts";
import { Disposables } from "./disposables.ts";
import type { Lookout } from "./lookout.ts";
import type { ThreadPorts } from "./options.ts";

export interface UpkeepRow extends Thread {
  action: "evicted" | "kept" | "stopped" | "removed";
  reason: string;
  salvaged?: string;
}

type Holder = BindingContext & Held & { isAsleep: boolean };

/** Passes over many threads. They only propose: each binding decides for itself. */
export class Upkeep {
  readonly #ports: ThreadPorts;
  readonly #actors: BindingActors;
  readonly #lookout: Lookout;
  readonly #disposables: Disposables;
  #lastRelief: Promise<unknown> = Promise.resolve();

  constructor(
    ports: ThreadPorts,
    actors: BindingActors,
    lookout: Lookout,
    disposables: Disposables,
  ) {
    this.#ports = ports;
    this.#actors = actors;
    this.#lookout = lookout;
    this.#disposables = disposables;
  }

  /** Does now what the bindings' own timers would. */
  async sweep(resource?: string): Promise<UpkeepRow[]> {
    const rows: UpkeepRow[] = [];
    for await (const holder of this.#holders(resource)) {
      rows.push(await this.#propose(holder, { cause: "idle" }));
    }
    return rows;
  }

  /** `isOrdered`: an admin asked, so a thread's recent use does not keep its workspace. */
  async reclaim(resource: string, { isOrdered = false } = {}): Promise<UpkeepRow[]> {
    const { residents, runner } = this.#ports;
    const { url } = await residents.repository(resource);
    const rows: UpkeepRow[] = [];
    const pulls = new Map<string, Awaited<ReturnType<typeof runner.forges.pullRequests>> | null>();
    for await (const holder of this.#holders(resource)) {
      const { ref, snapshot, isRestored } = holder.workspace;
      const tip = (await runner.repositories.mirror(resource).branches()).get(ref);
      const objection = this.#objection(holder, { cause: "gone", isOrdered });
      // Work is often restored onto a finished branch, and must not be taken away again for that.
      const exemption = isRestored
        ? "restored"
        : tip && ref === snapshot.ref
          ? "default-ref"
          : objection;
      if (!exemption && tip && !pulls.has(ref)) {
        pulls.set(ref, await runner.forges.pullRequests(url, ref).catch(() => null));
      }
      const fate = exemption ?? decideFate(tip, pulls.get(ref) ?? null);
      const isFinished = fate === "merged" || fate === "gone";
      rows.push(
        isFinished
          ? await this.#propose(holder, { cause: fate, isOrdered })
          : row(holder, "kept", fate),
      );
    }
    return rows;
  }

  /** Evicts the idlest workspaces until an attach fits, on the host and in each budget. */
  relieve(repository?: Repository): Promise<UpkeepRow[]> {
    // One at a time, or each of a burst of attaches would evict for the same shortfall.
    const relief = this.#lastRelief.then(() => this.#relieve(repository));
    this.#lastRelief = relief.catch(() => {});
    return relief;
  }

  /** Compares the bindings with the claims, the layers and the sandboxes. */
  async audit(): Promise<UpkeepRow[]> {
    const { gate, workspaces } = this.#ports.runner;
    const nobody = (id: string): Thread => ({ resource: "", threadKey: `workspace:${id}` });
    const rows = (await this.#disposables.sweep()).map((id) =>
      row(nobody(id), "removed", "disposable"),
    );
    // Claims first: a binding is on record before its claim is made, and until it is gone.
    const orphans = new Set(
      (await workspaces.claimed()).filter((id) => !Disposables.isDisposable(id)),
    );
    for await (const view of this.#actors.scan({ tag: "holding" })) {
      const { context, tags } = view;
      const { workspace } = context;
      orphans.delete(workspace?.id ?? "");
      if (!workspace || !isSettled(view)) continue;
      if (gate.isLost(workspace))
        rows.push(await this.#evict({ ...context, workspace }, { cause: "lost" }));
      else if (tags.includes("asleep") && gate.isRunning(workspace)) {
        if (await this.#actors.rest(context, "idle")) rows.push(row(context, "stopped", "idle"));
      }
    }
    for (const id of await workspaces.claimed()) {
      if (!orphans.has(id)) continue;
      const isWritten = await workspaces.isWritten(id);
      if (!isWritten) await workspaces.removeLayer({ id });
      rows.push(row(nobody(id), isWritten ? "kept" : "removed", "no-binding"));
    }
    return rows;
  }

  /** Ends background processes too, but no command. */
  async stopSandboxes(resource: string): Promise<UpkeepRow[]> {
    const stops: Promise<UpkeepRow>[] = [];
    for await (const holder of this.#holders(resource)) {
      if (holder.isAsleep && !this.#ports.runner.gate.isRunning(holder.workspace)) continue;
      const stop = this.#actors.rest(holder, "ordered").catch(() => false);
      stops.push(
        stop.then((is) =>
          is ? row(holder, "stopped", "ordered") : row(holder, "kept", "workspace-busy"),
        ),
      );
    }
    return Promise.all(stops);
  }

  /** Gives the sandboxes that run their repository's new `allowHosts`. The others get it at boot. */
  async reconfigure(resource: string): Promise<void> {
    const { gate } = this.#ports.runner;
    for await (const { workspace } of this.#holders(resource)) {
      const current = await this.#lookout.current(workspace);
      if (!gate.isRunning(workspace)) continue;
      (await gate.enter(current).catch(() => undefined))?.leave();
    }
  }

  async backdate(resource: string, threadKey: string, ms: number): Promise<void> {
    const thread = { resource, threadKey };
    const workspace = (await this.#actors.settled(thread))?.context.workspace;
    const news = workspace && (await this.#lookout.news({ ...thread, workspace }));
    if (news && (await this.#actors.send(thread, { type: "backdate", usedAt: news.usedAt, ms })))
      return;
    const message = `${threadKey} has no workspace in ${resource}. \`berth thread list\` shows who has.`;
    throw new BerthError("not-attached", message);
  }

  /** Forgets the threads that have no workspace. Their fences and their salvaged work stay. */
  async purge(resource: string, prefix: string): Promise<{ purged: string[]; keptLive: string[] }> {
    const result = { purged: [] as string[], keptLive: [] as string[] };
    for await (const { context, tags } of this.#actors.scan({ resource })) {
      if (!context.threadKey.startsWith(prefix) || tags.includes("unlisted")) continue;
      const isPurged =
        !tags.includes("holding") && (await this.#actors.send(context, { type: "purge" }));
      (isPurged ? result.purged : result.keptLive).push(context.threadKey);
    }
    return result;
  }

  async #relieve(only: Repository | undefined): Promise<UpkeepRow[]> {
    const { runner, residents, clock } = this.#ports;
    const { capacity } = runner;
    const removal = { cause: "disk-pressure" } as const;
    const candidates: (Thread & { idleMs: number })[] = [];
    for await (const holder of this.#holders()) {
      const { resource, threadKey } = holder;
      if (this.#objection(holder, removal)) continue;
      candidates.push({ resource, threadKey, idleMs: idleFor(holder, clock.now()) });
    }
    const rows: UpkeepRow[] = [];
    const fitting = new Set<string>();
    for (const thread of candidates.sort((a, b) => b.idleMs - a.idleMs)) {
      const { resource } = thread;
      if (fitting.has(resource)) continue;
      const isConcerned = resource === (only?.resource ?? resource);
      const budgeted = isConcerned
        ? await residents.repository(resource).catch(() => undefined)
        : undefined;
      if ((await capacity.shortfall(budgeted)) === 0) fitting.add(resource);
      else {
        const workspace = (await this.#actors.get(thread))?.context.workspace;
        if (workspace) rows.push(await this.#evict({ ...thread, workspace }, removal));
      }
    }
    return rows;
  }

  /** The settled bindings that have a workspace, with their last use and today's policy. */
  async *#holders(resource?: string): AsyncGenerator<Holder> {
    for await (const view of this.#actors.scan({ resource, tag: "holding" })) {
      const { context, tags } = view;
      const { workspace } = context;
      if (!workspace || !isSettled(view)) continue;
      const { usedAt, policy } = await this.#lookout.news({ ...context, workspace });
      const isAsleep = tags.includes("asleep");
      yield { ...context, ...seenInUse(context, usedAt), workspace, policy, isAsleep };
    }
  }

  /** Why even a quiet workspace would be kept. It spares the binding a turn, and the host a look. */
  #objection(holder: Holder, removal: Removal): string | undefined {
    const sighting = { activity: "quiet", isLost: false } as const;
    const verdict = decideRemoval(removal, holder, sighting, this.#ports.clock.now());
    return verdict.kind === "keep" ? verdict.failure.code : undefined;
  }

  async #propose(holder: Holder, removal: Removal): Promise<UpkeepRow> {
    const objection = this.#objection(holder, removal);
    return objection ? row(holder, "kept", objection) : this.#evict(holder, removal);
  }

  async #evict(held: Held, removal: Removal): Promise<UpkeepRow> {
    const binding =
      (await this.#actors.evict(held, held.workspace, removal)) ??
      (await this.#actors.get(held))?.context;
    if (!binding?.eviction || binding.workspace) {
      return row(held, "kept", binding?.outcome.failure?.code ?? "in-use");
    }
    const { reason, salvaged } = binding.eviction;
    return { ...row(held, "evicted", reason), salvaged };
  }
}

function row(
  { resource, threadKey }: Thread,
  action: UpkeepRow["action"],
  reason: string,
): UpkeepRow {
  return { resource, threadKey, action, reason };
}
