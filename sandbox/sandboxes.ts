import { createHash } from "node:crypto";
import { existsSync } from "node:fs";
import { readdir } from "node:fs/promises";
import { basename, join, resolve } from "node:path";
import { BerthError } from "../actors/error.ts";
import type {
  RunningSandbox,
  Sandbox,
  Sandboxes,
  SandboxLog,
  SandboxSpec,
  Toolchain,
} from "./contract.ts";
import { destroyContainers, findContainers, isContainerRunning } from "./gvisor-runsc-driver.ts";
import { isLayerWritten, removeTree } from "./layer.ts";
import { sweepGroups } from "./limits/control-groups.ts";
import { LiveSandbox, type SandboxHost } from "./live-sandbox.ts";

/** Keeps at most one sandbox on each layer. */
export class GvisorSandboxes implements Sandboxes {
  readonly #host: SandboxHost;
  readonly #bundles: string;
  readonly #log: SandboxLog | undefined;
  readonly #live = new Map<string, LiveSandbox>();
  /** The last call on each bundle that has calls in flight. */
  readonly #queues = new Map<string, Promise<unknown>>();
  #bootingCount = 0;
  #isClosed = false;

  constructor(
    host: SandboxHost,
    bundles: string,
    adopted: readonly LiveSandbox[],
    log?: SandboxLog,
  ) {
    this.#host = host;
    this.#bundles = bundles;
    this.#log = log;
    for (const sandbox of adopted) {
      this.#live.set(sandbox.spec.layer, sandbox);
      this.#inOrder(sandbox.spec.layer, () => sandbox.awaitAgent());
    }
  }

  wake(spec: SandboxSpec): Promise<Sandbox> {
    return this.#inOrder(spec.layer, async (layer) => {
      const running = this.#live.get(layer);
      if (running && !running.isGone) {
        await running.setAllowHosts(this.#host.egress, spec.allowHosts);
        return running.client;
      }
      if (running) this.#log?.warn({ layer }, "A sandbox died, and boots again");
      await this.#stop(layer);
      const lowers = spec.lowers?.map((lower) => resolve(lower));
      this.#bootingCount++;
      const booted = await LiveSandbox.boot(this.#host, this.#bundleOf(layer), {
        ...spec,
        layer,
        lowers,
      }).finally(() => this.#bootingCount--);
      this.#live.set(layer, booted);
      return booted.client;
    });
  }

  find(folder: string): Promise<Sandbox | undefined> {
    return this.#inOrder(folder, async (layer) => {
      const sandbox = this.#live.get(layer);
      return sandbox?.isGone ? undefined : sandbox?.client;
    });
  }

  isRunning(layer: string): boolean {
    return this.#live.get(resolve(layer))?.isGone === false;
  }

  async isQuiet(layer: string): Promise<boolean> {
    // The question is asked outside the queue, so that a busy guest holds up no stop.
    const sandbox = await this.#inOrder(layer, async (key) => this.#live.get(key));
    return (await sandbox?.isQuiet()) ?? true;
  }

  booting(): number {
    return this.#bootingCount;
  }

  async list(): Promise<RunningSandbox[]> {
    const running = findContainers(this.#bundles);
    return [...this.#live]
      .filter(([layer]) => running.has(basename(this.#bundleOf(layer))))
      .map(([layer, { spec, memoryBytes }]) => ({ layer, lowers: spec.lowers ?? [], memoryBytes }));
  }

  async audit(): Promise<string[]> {
    const names = new Set([...findContainers(this.#bundles), ...(await readdir(this.#bundles))]);
    const bundles = [...names].map((name) => join(this.#bundles, name));
    const findings = bundles.map((bundle) => this.#enqueue(bundle, () => this.#auditOne(bundle)));
    const cleared = (await Promise.all(findings)).flat();
    const roots = [...this.#live.values()].map(({ rootFolder }) => rootFolder);
    cleared.push(...(await this.#host.roots.sweep(roots)));
    const groups = sweepGroups(this.#host.groupParents);
    return [...cleared, ...groups.map((group) => `removed the empty control group ${group}`)];
  }

  stop(folder: string): Promise<void> {
    return this.#inOrder(folder, (layer) => this.#stop(layer));
  }

  whileFrozen<Result>(folder: string, work: () => Promise<Result>): Promise<Result> {
    return this.#inOrder(folder, async (layer) => {
      const sandbox = this.#live.get(layer);
      if (sandbox && !sandbox.isGone) return sandbox.whileFrozen(work);
      await this.#stop(layer);
      return work();
    });
  }

  isWritten(folder: string): Promise<boolean> {
    return this.#inOrder(folder, isLayerWritten);
  }

  remove(folder: string): Promise<void> {
    return this.#inOrder(folder, async (doomed) => {
      const isDoomed = (path: string): boolean => `${path}/`.startsWith(`${doomed}/`);
      const others = [...this.#live.values()]
        .map(({ spec }) => spec)
        .filter(({ layer, lowers = [] }) => layer !== doomed && [layer, ...lowers].some(isDoomed));
      await Promise.all([
        this.#stop(doomed, { isDoomed: true }),
        ...others.map(({ layer }) => this.stop(layer)),
      ]);
      await removeTree(doomed);
    });
  }

  toolchain(rootFileSystem: string | null): Promise<Toolchain> {
    return this.#host.roots.toolchain(rootFileSystem);
  }

  async close(): Promise<void> {
    this.#isClosed = true;
    await Promise.all(this.#queues.values());
    for (const sandbox of this.#live.values()) sandbox.release();
    this.#live.clear();
    this.#host.egress.close();
  }

  async #auditOne(bundle: string): Promise<string[]> {
    const sandbox = [...this.#live.values()].find((live) => live.bundle === bundle);
    if (!sandbox) {
      if (!existsSync(bundle) && !isContainerRunning(bundle)) return [];
      await destroyContainers(bundle);
      return [`removed the stray sandbox ${basename(bundle)}`];
    }
    const { layer } = sandbox.spec;
    if (!sandbox.isGone && existsSync(layer)) return [];
    const finding = sandbox.isGone
      ? "cleared the dead sandbox of"
      : "stopped the sandbox of missing";
    await this.#stop(layer);
    return [`${finding} layer ${basename(layer)}`];
  }

  async #stop(layer: string, options?: { isDoomed: boolean }): Promise<void> {
    const sandbox = this.#live.get(layer);
    if (sandbox) await sandbox.stop(options);
    else if (existsSync(this.#bundleOf(layer))) await destroyContainers(this.#bundleOf(layer));
    this.#live.delete(layer);
  }

  #bundleOf(layer: string): string {
    return join(this.#bundles, createHash("sha256").update(layer).digest("hex").slice(0, 20));
  }

  #inOrder<Result>(folder: string, call: (layer: string) => Promise<Result>): Promise<Result> {
    const layer = resolve(folder);
    return this.#enqueue(this.#bundleOf(layer), () => call(layer));
  }

  async #enqueue<Result>(bundle: string, call: () => Promise<Result>): Promise<Result> {
    if (this.#isClosed) {
      throw new BerthError("sandboxes-closed", "This server is shutting down. Try again shortly.");
    }
    const result = (this.#queues.get(bundle) ?? Promise.resolve()).then(call);
    const settled = Promise.allSettled([result]).then(() => {
      if (this.#queues.get(bundle) === settled) this.#queues.delete(bundle);
    });
    this.#queues.set(bundle, settled);
    return result;
  }
}
