import { setTimeout as sleep } from "node:timers/promises";
import type { Limits } from "../contract.ts";
import type { LimitName } from "../guest/wire.ts";
import { findKernel } from "../gvisor-runsc-driver.ts";
import { findBreach, groupsOf } from "./control-groups.ts";
import { measureFolders, megabyte, readDisk } from "./disk-use.ts";
import { DiskWatch } from "./disk-watch.ts";
import { KernelHoldings } from "./kernel-holdings.ts";
import { hardBounds } from "./limits.ts";

/** A guest fills about a gigabyte a second on each core. */
const tickMs = 100;

/** gVisor gives a dead process's memory back in the background. */
const reclaimMs = 300;

/** A sandbox whose agent takes longer to stop its commands is ended whole. */
const patienceMs = 10_000;

export interface Watched {
  bundle: string;
  layer: string;
  isNew: boolean;
  /** Has the agent kill what is to blame, and answers how many commands that was. */
  enforce(limit: LimitName): Promise<number>;
  /** Ends the whole sandbox, unless it has ended or was let go. */
  kill(): void;
}

/** Holds a sandbox to its limits while it is awake, from outside, with or without control groups. */
export class LimitWatch {
  readonly limits: Limits;
  readonly disk: DiskWatch;
  readonly #sandbox: Watched;
  #holdings: KernelHoldings | undefined;
  #groups: string[] | undefined;
  #ticker: NodeJS.Timeout | undefined;
  #isFreeingMemory = false;
  #killedAt: LimitName | undefined;

  constructor(sandbox: Watched, limits: Limits) {
    const { layer, isNew } = sandbox;
    this.#sandbox = sandbox;
    this.limits = limits;
    const disk = {
      freeBytes: () => freeBytesAt(layer),
      measure: async () =>
        (await measureFolders([layer])) + ((await this.#kernel()?.deletedFileBytes()) ?? 0),
      stopCommands: async (limit: LimitName) => void (await this.#enforce(limit)),
    };
    this.disk = new DiskWatch(disk, limits, isNew);
  }

  start(): void {
    this.#ticker ??= setInterval(() => this.#tick(), tickMs).unref();
  }

  stop(): void {
    clearInterval(this.#ticker);
    this.#ticker = undefined;
  }

  memoryBytes(): number {
    return this.#kernel()?.memoryBytes() ?? 0;
  }

  /** The limit at which the whole sandbox was ended, by this watch or by the host's kernel. */
  fatalLimit(): LimitName | undefined {
    this.#groups ??= groupsOf(this.#sandbox.bundle);
    this.#killedAt ??= findBreach(this.#groups);
    return this.#killedAt;
  }

  #tick(): void {
    const memoryBytes = this.memoryBytes();
    const isPastBound = memoryBytes > hardBounds(this.limits).memoryBytes;
    const fatal = isPastBound ? "memory" : this.fatalLimit();
    if (fatal) this.#kill(fatal);
    else if (this.#isOverMemory(memoryBytes)) void this.#freeMemory();
    this.disk.tick();
  }

  #isOverMemory(memoryBytes = this.memoryBytes()): boolean {
    return memoryBytes > this.limits.sandboxMemoryMb * megabyte;
  }

  async #freeMemory(): Promise<void> {
    if (this.#isFreeingMemory) return;
    this.#isFreeingMemory = true;
    let killedCount: number | undefined;
    do {
      killedCount = await this.#enforce("memory");
      await sleep(reclaimMs);
    } while (killedCount && this.#isOverMemory());
    // With no process to blame, it is shared memory that outlived its maker.
    if (killedCount === 0 && this.#isOverMemory()) this.#kill("memory");
    this.#isFreeingMemory = false;
  }

  async #enforce(limit: LimitName): Promise<number | undefined> {
    const deadline = setTimeout(() => this.#kill(limit), patienceMs).unref();
    const killedCount = await this.#sandbox.enforce(limit).catch(() => undefined);
    clearTimeout(deadline);
    return killedCount;
  }

  #kill(limit: LimitName): void {
    this.#killedAt ??= limit;
    this.#sandbox.kill();
  }

  #kernel(): KernelHoldings | undefined {
    const pid = this.#holdings ? undefined : findKernel(this.#sandbox.bundle);
    if (pid) this.#holdings = new KernelHoldings(pid);
    return this.#holdings;
  }
}

function freeBytesAt(layer: string): number {
  try {
    return readDisk(layer).freeBytes;
  } catch {
    // The layer was deleted under its sandbox, which the next audit ends.
    return 0;
  }
}
