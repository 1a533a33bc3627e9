import { readFileSync } from "node:fs";
import { guestPaths } from "./layout.ts";

const killRoundMs = 5;

/** Groups whose command has ended, oldest first. Some of their processes may live on. */
const released: ProcessGroup[] = [];
/** Group 0 is that of the launcher's first shell. */
let groupCount = 1;

/** Every process that one shell started. It is a control group, which `setsid` does not leave. */
export class ProcessGroup {
  readonly #number: number;

  constructor(number: number) {
    this.#number = number;
  }

  /** The number of an empty group, for a new shell. */
  static reserve(): number {
    // Two looks for each release keep the list no longer than its groups that are in use.
    for (let looks = Math.min(released.length, 2); looks > 0; looks--) {
      const group = released.shift() as ProcessGroup;
      if (group.members().length === 0) return group.#number;
      released.push(group);
    }
    return groupCount++;
  }

  /** How many ended commands still have a process. */
  static countLingering(): number {
    return released.filter((group) => group.members().length > 0).length;
  }

  /** Kills in rounds, since a process may fork between the listing and its death. */
  async kill(): Promise<void> {
    for (let pids = this.members(); pids.length > 0; pids = this.members()) {
      for (const pid of pids) {
        try {
          process.kill(pid, "SIGKILL");
        } catch {
          // It ended by itself.
        }
      }
      await new Promise((resolve) => setTimeout(resolve, killRoundMs));
    }
  }

  /** Lets another shell have the group, once it is empty. */
  release(): void {
    released.push(this);
  }

  members(): number[] {
    const listing = readFileSync(`${guestPaths.groups}/${this.#number}/cgroup.procs`, "utf8");
    return listing.match(/\d+/g)?.map(Number) ?? [];
  }
}
