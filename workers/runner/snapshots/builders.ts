import { existsSync, mkdirSync, rmSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { isDeepStrictEqual } from "node:util";
import type { Repository, Snapshot } from "../../../machines/repository.ts";
import type { Sandbox } from "../../../sandbox/contract.ts";
import { collectOutput } from "../collect-output.ts";
import { type Host, specOver } from "../host.ts";
import type { SpareSpec } from "../spares.ts";
import { rehearsal } from "./scripts.ts";
import { ofKind } from "./trees.ts";

interface Standby {
  spec: SpareSpec;
  timer: NodeJS.Timeout;
  booted?: Promise<unknown>;
}

const layerName = "next";

/** The threads' spares boot first. */
const bootDelayMs = 1500;

/** A refresh runs that many commands, and each finds a shell waiting. */
const rehearsedShells = 4;

/**
 * The sandbox in which each repository's next snapshot is built. It is booted ahead of need, over
 * the trees that the next snapshot will probably share, since a boot is half of a refresh.
 */
export class Builders {
  readonly #host: Host;
  readonly #standbys = new Map<string, Standby>();
  readonly #taking = new Set<string>();

  constructor(host: Host) {
    this.#host = host;
  }

  layer(resource: string): string {
    return this.#host.trees.workshop(resource, layerName);
  }

  isStandingBy(resource: string, name: string): boolean {
    return name === layerName && this.#standbys.has(resource);
  }

  isTaken(resource: string): boolean {
    return existsSync(this.#marker(resource));
  }

  /** Returns at once. It does nothing while a build has the layer. */
  keep(repository: Repository, snapshot: Snapshot): void {
    const { resource } = repository;
    const { sandboxes, capacity } = this.#host;
    const lowers = snapshot.lowers.filter((name) => !ofKind("build", [name]));
    const spec = specOver(this.#host, repository, { ...snapshot, lowers });
    if (this.#taking.has(resource) || this.isTaken(resource)) return;
    if (isDeepStrictEqual(this.#standbys.get(resource)?.spec, spec)) return;
    this.#forget(resource);
    const boot = (): void => {
      const layer = this.layer(resource);
      const emptied = sandboxes.remove(layer);
      const booted =
        capacity.hasMemoryForSpare() && sandboxes.wake({ ...spec, layer }).then(rehearse);
      // Whatever fails here fails again for the build, which reports it.
      standby.booted = Promise.allSettled([emptied, booted]);
    };
    const standby: Standby = { spec, timer: setTimeout(boot, bootDelayMs).unref() };
    this.#standbys.set(resource, standby);
  }

  /** A sandbox with an empty layer. */
  async take(resource: string, spec: SpareSpec): Promise<Sandbox> {
    const { sandboxes } = this.#host;
    const layer = this.layer(resource);
    const standby = this.#forget(resource);
    this.#taking.add(resource);
    try {
      const isReady = standby?.booted && isDeepStrictEqual(standby.spec, spec);
      await (isReady ? standby.booted : sandboxes.remove(layer));
      this.mark(resource);
    } finally {
      this.#taking.delete(resource);
    }
    return sandboxes.wake({ ...spec, layer });
  }

  /** Notes that a build has the layer as of now, also for the next generation. */
  mark(resource: string): void {
    mkdirSync(this.layer(resource), { recursive: true, mode: 0o700 });
    writeFileSync(this.#marker(resource), "taken");
  }

  /** Ends a build whose writes are sealed. What is left goes with the next prune or standby. */
  release(resource: string): void {
    rmSync(this.#marker(resource), { force: true });
  }

  /** By the clock that stamps the layer's files. */
  markedAtMs(resource: string): number {
    return statSync(this.#marker(resource)).ctimeMs;
  }

  async drop(resource: string): Promise<void> {
    if (this.#forget(resource)) await this.#host.sandboxes.remove(this.layer(resource));
  }

  async dropAll(): Promise<void> {
    await Promise.all([...this.#standbys.keys()].map((resource) => this.drop(resource)));
  }

  #forget(resource: string): Standby | undefined {
    const standby = this.#standbys.get(resource);
    clearTimeout(standby?.timer);
    this.#standbys.delete(resource);
    return standby;
  }

  #marker(resource: string): string {
    return join(this.layer(resource), "taken");
  }
}

async function rehearse(sandbox: Sandbox): Promise<void> {
  const run = (_: unknown, index: number): Promise<unknown> =>
    collectOutput(
      sandbox.exec({ command: rehearsal, execId: `rehearsal ${index}`, timeoutMs: 10_000 }),
      100,
    );
  await Promise.all(Array.from({ length: rehearsedShells }, run));
}
