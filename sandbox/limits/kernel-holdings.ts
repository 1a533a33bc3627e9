import { readlinkSync, type Stats, statSync } from "node:fs";
import { readdir } from "node:fs/promises";
import { setImmediate as breathe } from "node:timers/promises";
import { numberIn, readKernelFile } from "./kernel-files.ts";

const blockBytes = 512;

/** gVisor makes its memory file early in its start. */
const earlyDescriptors = Array.from({ length: 128 }, (_, descriptor) => descriptor);

/** A guest decides how many files are open, and must not hold up the server with them. */
const descriptorsPerTurn = 256;

/** What gVisor's kernel holds on the host, read from `/proc`. No control group is needed. */
export class KernelHoldings {
  readonly #proc: string;
  #memoryFile: number | undefined;

  constructor(pid: number) {
    this.#proc = `/proc/${pid}`;
  }

  /** The kernel's own heap, and the one nameless file that holds all of the guest's memory. */
  memoryBytes(): number {
    const heapBytes = numberIn(readKernelFile(`${this.#proc}/status`), "RssAnon") * 1024;
    this.#memoryFile ??= earlyDescriptors.find((descriptor) =>
      this.#nameOf(descriptor).startsWith("/memfd:runsc-memory"),
    );
    const file = this.#memoryFile === undefined ? undefined : this.#statsOf(this.#memoryFile);
    return heapBytes + (file?.blocks ?? 0) * blockBytes;
  }

  /** Files that were deleted while open, which no walk of a folder finds. */
  async deletedFileBytes(): Promise<number> {
    const bytesByFile = new Map<string, number>();
    const descriptors = await readdir(`${this.#proc}/fd`).catch(() => []);
    for (const [index, descriptor] of descriptors.map(Number).entries()) {
      if (index % descriptorsPerTurn === 0) await breathe();
      const file = this.#statsOf(descriptor);
      if (file?.nlink !== 0 || this.#nameOf(descriptor).startsWith("/memfd:")) continue;
      bytesByFile.set(`${file.dev} ${file.ino}`, file.blocks * blockBytes);
    }
    return [...bytesByFile.values()].reduce((sum, bytes) => sum + bytes, 0);
  }

  /** Empty if the descriptor is not open. */
  #nameOf(descriptor: number): string {
    try {
      return readlinkSync(`${this.#proc}/fd/${descriptor}`);
    } catch {
      return "";
    }
  }

  #statsOf(descriptor: number): Stats | undefined {
    try {
      return statSync(`${this.#proc}/fd/${descriptor}`);
    } catch {
      return undefined;
    }
  }
}
