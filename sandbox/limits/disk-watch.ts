import type { Limits } from "../contract.ts";
import { overDiskSlackBytes } from "../guest/wire.ts";
import { megabyte } from "./disk-use.ts";

export type DiskLimit = "disk" | "host-disk";

export interface WatchedDisk {
  /** Of the whole file system. It costs one system call. */
  freeBytes(): number;
  /** Of the layer. It walks every file. */
  measure(): Promise<number>;
  stopCommands(limit: DiskLimit): Promise<void>;
}

/** Others may free what the layer takes, so it is also measured now and then without a cause. */
const routine = { leastMs: 30_000, timesLastWalk: 100 };

/**
 * Keeps a layer within its disk limit. A layer cannot have grown by more than the file system has
 * lost, so it is measured only when that loss could have brought it to a limit.
 */
export class DiskWatch {
  /** The limit that the layer was over when it was last measured. */
  excess: DiskLimit | undefined;
  readonly #disk: WatchedDisk;
  readonly #limitBytes: number;
  readonly #floorBytes: number;
  /** The size from which growth counts. While it is unknown, nothing is stopped. */
  #baseBytes: number | undefined;
  #freeBytes: number;
  /** How much more the file system may lose before the next measurement. */
  #roomBytes: number;
  #routineAt = 0;
  #measuring: Promise<void> | undefined;
  #isSuspect = false;
  #exemptions = 0;

  constructor(disk: WatchedDisk, limits: Limits, isEmpty: boolean) {
    this.#disk = disk;
    this.#limitBytes = limits.sandboxDiskMb * megabyte;
    this.#floorBytes = (limits.diskReserveMb * megabyte) / 2;
    this.#freeBytes = disk.freeBytes();
    this.#roomBytes = this.#roomAt(0);
    if (!isEmpty) return;
    this.#baseBytes = 0;
    this.#routineAt = performance.now() + routine.leastMs;
  }

  /** For a timer, while the sandbox is awake. */
  tick(): void {
    if (this.#mayHaveCrossed() || performance.now() > this.#routineAt) void this.#measure();
  }

  /** Brings `excess` up to date. It waits for nothing unless the layer may be at a limit. */
  async settle({ mayHaveShrunk = false } = {}): Promise<void> {
    if (this.#isSuspect) await this.#measuring;
    if (!this.#mayHaveCrossed() && !(mayHaveShrunk && this.excess)) return;
    // A walk that is under way may have passed what changed since.
    await this.#measuring;
    await this.#measure();
  }

  /** Nothing is stopped until the answered function is called, nor for what was written by then. */
  exempt(): () => void {
    this.#exemptions++;
    return () => {
      this.#exemptions--;
      if (this.excess || this.#mayHaveCrossed()) this.#baseBytes = undefined;
    };
  }

  #mayHaveCrossed(): boolean {
    const freeBytes = this.#disk.freeBytes();
    this.#roomBytes -= Math.max(0, this.#freeBytes - freeBytes);
    this.#freeBytes = freeBytes;
    return this.#roomBytes < 0;
  }

  #roomAt(sizeBytes: number): number {
    const roomBytes = Math.min(this.#limitBytes - sizeBytes, this.#freeBytes - this.#floorBytes);
    return roomBytes < 0 ? overDiskSlackBytes : Math.max(roomBytes, megabyte);
  }

  #measure(): Promise<void> {
    this.#isSuspect ||= this.#roomBytes < 0;
    this.#measuring ??= this.#judge()
      .catch(() => {})
      .finally(() => {
        this.#measuring = undefined;
        this.#isSuspect = false;
      });
    return this.#measuring;
  }

  async #judge(): Promise<void> {
    const startedAt = performance.now();
    // What is lost during the walk is taken off the next room.
    this.#roomBytes = 0;
    this.#routineAt = startedAt + routine.leastMs;
    const sizeBytes = await this.#disk.measure();
    this.#routineAt += (performance.now() - startedAt) * routine.timesLastWalk;
    this.#roomBytes += this.#roomAt(sizeBytes);

    const baseBytes = this.#baseBytes ?? sizeBytes;
    const hasCrossed = baseBytes <= this.#limitBytes && sizeBytes > this.#limitBytes;
    const hasGrown = hasCrossed || sizeBytes > baseBytes + overDiskSlackBytes;
    this.excess = this.#excessAt(sizeBytes);
    this.#baseBytes = this.excess && !hasGrown ? Math.min(baseBytes, sizeBytes) : sizeBytes;
    if (!this.excess || !hasGrown || this.#exemptions > 0) return;
    this.#isSuspect = true;
    await this.#disk.stopCommands(this.excess);
    // What they wrote while they were measured must not count against the next command.
    this.#baseBytes = await this.#disk.measure();
  }

  #excessAt(sizeBytes: number): DiskLimit | undefined {
    if (sizeBytes > this.#limitBytes) return "disk";
    const isHostFull = this.#freeBytes < this.#floorBytes;
    return isHostFull && sizeBytes > overDiskSlackBytes ? "host-disk" : undefined;
  }
}
