import { readlinkSync, statSync } from "node:fs";
import { readdir, readlink, stat } from "node:fs/promises";
import { numberIn, readKernelFile } from "./kernel-files.ts";

const blockBytes = 512;

/** gVisor makes the file early in its start. */
const earlyDescriptors = 128;

/** What gVisor's kernel holds on the host, read from `/proc`. No control group is needed. */
export class KernelHoldings {
  readonly #proc: string;
  #memoryFile: string | undefined;

  constructor(pid: number) {
    this.#proc = `/proc/${pid}`;
  }

  /** The kernel's own heap, and the one nameless file that holds all of the guest's memory. */
  memoryBytes(): number {
    const heapBytes = numberIn(readKernelFile(`${this.#proc}/status`), "RssAnon") * 1024;
    try {
      this.#memoryFile ??= this.#findMemoryFile();
      return heapBytes + statSync(this.#memoryFile).blocks * blockBytes;
    } catch {
      // The kernel has ended.
      return heapBytes;
    }
  }

  /** Files that were deleted while open, which no walk of a folder finds. */
  async deletedFileBytes(): Promise<number> {
    const bytesByFile = new Map<string, number>();
    for (const descriptor of await readdir(`${this.#proc}/fd`).catch(() => [])) {
      const path = `${this.#proc}/fd/${descriptor}`;
      const name = await readlink(path).catch(() => "");
      if (name.startsWith("/memfd:") || !name.endsWith(" (deleted)")) continue;
      const file = await stat(path).catch(() => undefined);
      if (file?.nlink === 0) bytesByFile.set(`${file.dev} ${file.ino}`, file.blocks * blockBytes);
    }
    return [...bytesByFile.values()].reduce((sum, bytes) => sum + bytes, 0);
  }

  #findMemoryFile(): string {
    for (let descriptor = 0; descriptor < earlyDescriptors; descriptor++) {
      const path = `${this.#proc}/fd/${descriptor}`;
      try {
        if (readlinkSync(path).startsWith("/memfd:runsc-memory")) return path;
      } catch {
        // That descriptor is not open.
      }
    }
    throw new Error("gVisor has no memory file");
  }
}
