import { readdirSync, readFileSync } from "node:fs";

/** The processes of the run's own PID namespace, without the dead that wait to be reaped. */
export function liveProcesses() {
  return readdirSync("/proc")
    .filter((entry) => /^\d+$/.test(entry))
    .flatMap((pid) => {
      try {
        const stat = readFileSync(`/proc/${pid}/stat`, "utf8");
        const [, name, state, parent] = /\((.*)\) (\S) (\d+)/s.exec(stat);
        return state === "Z" ? [] : [{ pid: Number(pid), name, parent: Number(parent) }];
      } catch {
        return [];
      }
    });
}
