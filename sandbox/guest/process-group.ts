import { readFileSync } from "node:fs";
import { guestPaths } from "./layout.ts";
import type { LimitName } from "./wire.ts";

const killRoundMs = 5;

/** Groups whose command has yet to get its result. */
const occupied = new Set<ProcessGroup>();
/** Groups whose shell has gone, oldest first. Some of their processes may live on. */
const released: ProcessGroup[] = [];
/** Group 0 is that of the launcher's first shell. */
let groupCount = 1;

/** Every process that one shell started. It is a control group, which `setsid` does not leave. */
export class ProcessGroup {
  /** The limit at which its command was killed. */
  limit: LimitName | undefined;
  killing: Promise<void> | undefined;
  readonly #number: number;
  /** Its number has gone to another group. */
  #isRecycled = false;

  constructor(number: number) {
    this.#number = number;
  }

  /** The number of an empty group, for a new shell. */
  static reserve(): number {
    // Two looks for each release keep the list no longer than its groups that are in use.
    for (let looks = Math.min(released.length, 2); looks > 0; looks--) {
      const group = released.shift() as ProcessGroup;
      group.#isRecycled = !group.killing && !group.hasCommand && group.members().length === 0;
      if (group.#isRecycled) return group.#number;
      released.push(group);
    }
    return groupCount++;
  }

  /** Those with a command, or with a process that an ended command left. */
  static active(): ProcessGroup[] {
    return [...new Set([...occupied, ...released.filter((group) => group.members().length > 0)])];
  }

  get hasCommand(): boolean {
    return occupied.has(this);
  }

  set hasCommand(hasCommand: boolean) {
    if (hasCommand) occupied.add(this);
    else occupied.delete(this);
  }

  kill(): Promise<void> {
    this.killing ??= this.#killInRounds().finally(() => {
      this.killing = undefined;
    });
    return this.killing;
  }

  /** Lets another shell have the group, once it is empty. */
  release(): void {
    released.push(this);
  }

  signal(name: NodeJS.Signals, sparedPid?: number): void {
    for (const pid of this.members()) if (pid !== sparedPid) signal(pid, name);
  }

  members(): number[] {
    if (this.#isRecycled) return [];
    return readNumbers(`${guestPaths.groups}/${this.#number}/cgroup.procs`);
  }

  countThreads(): number {
    return readNumbers(`${guestPaths.groups}/${this.#number}/tasks`).length;
  }

  countResidentPages(): number {
    return this.members().reduce(
      (sum, pid) => sum + (readNumbers(`/proc/${pid}/statm`)[1] ?? 0),
      0,
    );
  }

  /** A process may fork between the listing and its death, into the place of one that died. */
  async #killInRounds(): Promise<void> {
    for (let pids = this.members(); pids.length > 0; pids = this.members()) {
      for (const pid of pids) signal(pid, "SIGSTOP");
      for (const pid of this.members()) signal(pid, "SIGKILL");
      await new Promise((resolve) => setTimeout(resolve, killRoundMs));
    }
  }
}

function signal(pid: number, name: NodeJS.Signals): void {
  try {
    process.kill(pid, name);
  } catch {
    // It ended by itself.
  }
}

/** None, if the file's process has ended. */
function readNumbers(path: string): number[] {
  try {
    return readFileSync(path, "utf8").match(/\d+/g)?.map(Number) ?? [];
  } catch {
    return [];
  }
}
