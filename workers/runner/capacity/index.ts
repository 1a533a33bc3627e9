import type { Repository } from "../../../machines/repository.ts";
import {
  fullest,
  type MemoryUse,
  megabyte,
  readDisk,
  readMemoryBounds,
} from "../../../sandbox/index.ts";
import type { DataLayout } from "../../../storage/data-layout.ts";
import type { Job } from "../checkout.ts";
import { type DiskRoom, diskRefusal, memoryRefusal, overrun, percentOf } from "./decide.ts";
import { budgetedBytes, type DiskUse, measureRepository } from "./repository-disk.ts";
import { whileChecking } from "./while-checking.ts";

export interface CapacityOptions {
  attachMemoryPercent: number;
  commandMemoryPercent: number;
  diskReserveMb: number;
}

export interface Gauges {
  memory: MemoryUse & { percent: number };
  disk: { freeBytes: number; totalBytes: number; reserveBytes: number; promisedBytes: number };
}

type Budgeted = Pick<Repository, "resource" | "diskBudgetMb">;

/** Commands come by the thousand, and share one reading for this long. */
const memoryReadingMs = 250;

/** Measuring a repository walks all its files, so attaches go by the last result for this long. */
const diskReadingMs = 30_000;

/** A new layer, with room for a checkout's first writes. */
const attachBytes = megabyte;

/** On a small host, memory is better left to commands. */
const spares = { bytesEach: 64 * megabyte, shareOfMemory: 1 / 5 };

/** Decides whether the host has room for more work. */
export class Capacity {
  readonly #layout: DataLayout;
  readonly #options: CapacityOptions;
  /** What work in progress expects to write. */
  readonly #promises = new Set<{ resource: string; bytes: number }>();
  readonly #measured = new Map<string, { bytes: number; at: number }>();
  readonly #measuring = new Map<string, Promise<DiskUse>>();
  #memory: { use: MemoryUse; at: number } | undefined;

  constructor(layout: DataLayout, options: CapacityOptions) {
    this.#layout = layout;
    this.#options = options;
  }

  /** Throws `memory-pressure` or `disk-pressure` unless there is room for a new workspace. */
  async admitAttach(repository: Budgeted): Promise<void> {
    this.#requireMemory("attach");
    await this.spend(repository, attachBytes, async () => {}, { keepsReading: true });
  }

  /** Whether attaches are refused for want of memory. */
  isShortOfMemory(): boolean {
    return percentOf(this.#readMemory()) >= this.#options.attachMemoryPercent;
  }

  /** Whether one more may boot beside those that the host has, and leave room for an attach. */
  hasMemoryForSpare(count = 0): boolean {
    const memory = this.#readMemory();
    const isWithinShare =
      (count + 1) * spares.bytesEach <= memory.totalBytes * spares.shareOfMemory;
    const withSpare = { ...memory, usedBytes: memory.usedBytes + spares.bytesEach };
    return isWithinShare && percentOf(withSpare) < this.#options.attachMemoryPercent;
  }

  /** Throws `memory-pressure`. A full disk refuses no command, since one may free it. */
  admitCommand(): void {
    this.#requireMemory("command");
  }

  /** Sets disk aside while `work` runs, or throws `disk-pressure` before it starts. */
  async spend<Result>(
    repository: Budgeted,
    estimatedBytes: number,
    work: () => Promise<Result>,
    { keepsReading = false } = {},
  ): Promise<Result> {
    const { resource } = repository;
    await this.#updateReading(repository, estimatedBytes);
    // No wait may come between the check and the promise.
    for (const room of this.#rooms(repository)) {
      const refusal = diskRefusal(room, estimatedBytes);
      if (refusal) throw refusal;
    }
    const promise = { resource, bytes: estimatedBytes };
    this.#promises.add(promise);
    try {
      return await work();
    } finally {
      this.#promises.delete(promise);
      if (!keepsReading) this.#measured.delete(resource);
    }
  }

  /** Adds to the last reading, which spares a walk of the whole repository. */
  charge({ resource }: Budgeted, bytes: number): void {
    const reading = this.#measured.get(resource);
    if (reading) reading.bytes += bytes;
  }

  /** Throws `disk-pressure` if work has taken more than was set aside, and passed a bound. */
  async checkSpent(repository: Budgeted): Promise<void> {
    const { resource, diskBudgetMb: budgetMb } = repository;
    const use = budgetMb === null ? undefined : await this.measure(repository);
    const refusal = overrun({
      resource,
      budgetMb,
      usedBytes: use ? budgetedBytes(use) : 0,
      reserveMb: this.#options.diskReserveMb,
      freeBytes: readDisk(this.#layout.layers).freeBytes,
    });
    if (refusal) throw refusal;
  }

  /** Runs a step whose need of disk nobody knows beforehand, and cancels it past a bound. */
  watch<Result>(
    repository: Budgeted,
    job: Job,
    work: (job: Job) => Promise<Result>,
  ): Promise<Result> {
    return whileChecking(() => this.checkSpent(repository), job, work);
  }

  /**
   * How many bytes must be freed before an attach fits, or 0: on the host, or with a repository,
   * on the host and within its budget.
   */
  async shortfall(repository?: Budgeted): Promise<number> {
    if (repository) await this.#updateReading(repository, attachBytes);
    return Math.max(0, ...this.#rooms(repository).map(({ roomBytes }) => attachBytes - roomBytes));
  }

  measure({ resource }: Pick<Repository, "resource">): Promise<DiskUse> {
    const measuring =
      this.#measuring.get(resource) ??
      measureRepository(this.#layout, resource)
        .then((use) => {
          this.#measured.set(resource, { bytes: budgetedBytes(use), at: performance.now() });
          return use;
        })
        .finally(() => this.#measuring.delete(resource));
    this.#measuring.set(resource, measuring);
    return measuring;
  }

  gauges(): Gauges {
    const memory = this.#readMemory();
    return {
      memory: { ...memory, percent: percentOf(memory) },
      disk: {
        ...readDisk(this.#layout.layers),
        reserveBytes: this.#options.diskReserveMb * megabyte,
        promisedBytes: this.#promised(),
      },
    };
  }

  /** Nothing is refused on an old reading, and nothing waits for one that is merely old. */
  async #updateReading(repository: Budgeted, neededBytes: number): Promise<void> {
    if (repository.diskBudgetMb === null) return;
    const reading = this.#measured.get(repository.resource);
    const isShort = this.#rooms(repository).some(({ roomBytes }) => roomBytes < neededBytes);
    if (!reading || isShort) await this.measure(repository);
    else if (performance.now() - reading.at > diskReadingMs)
      this.measure(repository).catch(() => {});
  }

  #rooms(repository?: Budgeted): DiskRoom[] {
    const { diskReserveMb: reserveMb } = this.#options;
    const { freeBytes } = readDisk(this.#layout.layers);
    const onHost = freeBytes - reserveMb * megabyte - this.#promised();
    const rooms: DiskRoom[] = [{ bound: "host", reserveMb, roomBytes: onHost }];
    if (!repository || repository.diskBudgetMb === null) return rooms;
    const { resource, diskBudgetMb: budgetMb } = repository;
    const usedBytes = (this.#measured.get(resource)?.bytes ?? 0) + this.#promised(resource);
    const roomBytes = budgetMb * megabyte - usedBytes;
    return [...rooms, { bound: "repository", resource, budgetMb, roomBytes }];
  }

  #promised(resource?: string): number {
    return [...this.#promises]
      .filter((promise) => !resource || promise.resource === resource)
      .reduce((sum, { bytes }) => sum + bytes, 0);
  }

  /** A refusal drops its reading, so that the next try sees what has been freed since. */
  #requireMemory(kind: "attach" | "command"): void {
    const refusal = memoryRefusal(this.#readMemory(), kind, this.#options[`${kind}MemoryPercent`]);
    if (!refusal) return;
    this.#memory = undefined;
    throw refusal;
  }

  #readMemory(): MemoryUse {
    const at = performance.now();
    if (!this.#memory || at - this.#memory.at > memoryReadingMs) {
      this.#memory = { use: fullest(readMemoryBounds()), at };
    }
    return this.#memory.use;
  }
}
