import { randomBytes } from "node:crypto";
import { existsSync } from "node:fs";
import { mkdir, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { BerthError, toFailure } from "../../actors/error.ts";
import type { Copy, Halt, Rollback } from "../../machines/binding/steps.ts";
import { present } from "../../machines/narrowing.ts";
import type { Workspace } from "../../machines/repository.ts";
import { measureFolders } from "../../sandbox/index.ts";
import { layerPaths } from "../../sandbox/layer.ts";
import { ownMode, runTool } from "../../storage/backup/tools.ts";
import { prefixOf } from "../../storage/data-layout.ts";
import type { Job } from "./checkout.ts";
import type { Host } from "./host.ts";
import type { WorkspaceGate } from "./workspace-gate.ts";

/** Copies workspaces' layers, for checkpoints, rollbacks and forks. Each method is safe to repeat. */
export class Checkpoints {
  readonly #host: Host;
  readonly #gate: WorkspaceGate;

  constructor(host: Host, gate: WorkspaceGate) {
    this.#host = host;
    this.#gate = gate;
  }

  /** Gives the claim `id` a copy of a workspace's files, as they are at one moment. */
  async copy({ workspace, id, isDurable }: Copy, { signal }: Job): Promise<{ bytes: number }> {
    const { claims, layout } = this.#host;
    const name = prefixOf(layout.layers, workspace.repository.resource);
    const layer = claims.layerOf(id) ?? name + randomBytes(8).toString("hex");
    signal.throwIfAborted();
    // Claimed first, or it would be swept as litter while it is filled.
    if (!claims.layerOf(id)) await claims.add(id, layer, treesOf(workspace));
    const bytes = await this.#fill(layer, workspace, signal);
    // A layer without a ledger is taken to be empty, and its size would not count against its limit.
    await writeFile(layerPaths(layer).execIds, "");
    if (isDurable) await flushAll(layer, signal);
    return { bytes };
  }

  /** Ends all that runs in a workspace, behind a gate that stays closed. */
  async halt({ workspace, force }: Halt, { signal }: Job): Promise<void> {
    signal.throwIfAborted();
    this.#gate.close(workspace);
    const activity = force ? undefined : await this.#gate.activity(workspace);
    if (activity === "busy" || activity === "unknown") {
      const message = "A command is still running. Wait for it, or roll back with `force`.";
      throw new BerthError("workspace-busy", message);
    }
    signal.throwIfAborted();
    await this.#host.sandboxes.stop(this.#gate.presentLayer(workspace));
  }

  /** The layer keeps its ledger and its journal, so that no command runs twice. */
  async rollBack({ workspace, to }: Rollback, { signal }: Job): Promise<void> {
    const { claims, sandboxes, hold } = this.#host;
    // Not `presentLayer`: a kill may have come between the removal and the move below.
    const layer = present(claims.layerOf(workspace.id));
    const draft = join(layer, "rollback");
    await hold.change(async () => {
      try {
        await mkdir(draft, { recursive: true });
        await this.#fill(draft, to, signal);
        // Or a power cut could leave empty files, after the checkpoint itself has been removed.
        await flushAll(draft, signal);
        // A call that was on its way in when the gate closed may have booted it again.
        await sandboxes.stop(layer);
        // Until the binding has recorded this step, a boot would be on the trees that it had.
        await claims.sitOn(workspace.id, treesOf(to, workspace));
        await this.#clear(layer);
        await run(["mv", "--target-directory=.", "--", ...filesOf(draft)], layer);
      } finally {
        await sandboxes.remove(draft).catch(() => {});
      }
    });
  }

  /** Makes the copy `seed` a new workspace's layer, and boots it. */
  async adopt(workspace: Workspace, seed: string, job: Job): Promise<void> {
    const { claims } = this.#host;
    job.signal.throwIfAborted();
    const flushed = claims.layerOf(workspace.id) ? undefined : claims.handOver(seed, workspace.id);
    if (!claims.layerOf(workspace.id)) {
      const message = "The server restarted before this fork had its files. Fork again.";
      throw new BerthError("fork-interrupted", message);
    }
    await Promise.all([flushed, this.#gate.wake(workspace)]);
  }

  /** Answers the disk that the copy takes. */
  async #fill(folder: string, source: Workspace, signal: AbortSignal): Promise<number> {
    const { capacity, sandboxes } = this.#host;
    const { repository } = source;
    const from = this.#gate.presentLayer(source);
    await this.#clear(folder);
    const bytes = await measureFolders(filesOf(from));
    // Deleted and renamed folders are extended attributes, which --archive alone drops in silence.
    const flags = ["--archive", "--preserve=xattr", "--reflink=auto", "--target-directory=."];
    if (ownMode === "rootless") flags.push("--no-preserve=ownership");
    // A guest that ran could swap a folder for a link, and have the host's files copied.
    const copy = (): Promise<void> =>
      sandboxes.whileFrozen(from, () => run(["cp", ...flags, ...filesOf(from)], folder, signal));
    await capacity.spend(repository, bytes, copy, { keepsReading: true });
    capacity.charge(repository, bytes);
    return bytes;
  }

  async #clear(folder: string): Promise<void> {
    const parts = filesOf(folder).filter((part) => existsSync(part));
    await Promise.all(parts.map((part) => this.#host.sandboxes.remove(part)));
  }
}

/** With the snapshot's own dependencies, which a later install is compared with. */
function treesOf(...workspaces: Workspace[]): string[] {
  return [
    ...new Set(workspaces.flatMap(({ lowers, snapshot }) => [...lowers, ...snapshot.lowers])),
  ];
}

/** A thread's own files. The checkout comes last, since a layer counts as there once that is. */
function filesOf(layer: string): string[] {
  const { home, tmp, upper } = layerPaths(layer);
  return [home, tmp, upper];
}

function flushAll(folder: string, signal: AbortSignal): Promise<void> {
  return run(["sync", "--file-system", "."], folder, signal);
}

async function run(command: string[], cwd: string, signal?: AbortSignal): Promise<void> {
  await runTool(command, { cwd, mode: ownMode, signal }).catch((cause) => {
    const { code, message } = toFailure(cause);
    if (code !== "tool-failed") throw cause;
    const advice = "Check the server's free disk, and for paths of over 4,000 bytes.";
    const problem = `The workspace's files were not copied (${message}).`;
    throw new BerthError("copy-failed", `${problem} ${advice}`, { cause });
  });
}
