import { readdirSync, readFileSync } from "node:fs";

/** A file under `/proc` or `/sys`, or nothing if its process or control group has gone. */
export function readKernelFile(path: string): string {
  try {
    return readFileSync(path, "utf8");
  } catch {
    return "";
  }
}

/** The same for a folder. */
export function listKernelFolder(path: string): string[] {
  try {
    return readdirSync(path);
  } catch {
    return [];
  }
}

/** The number after a name, in a table such as `meminfo` or `memory.stat`. 0 if there is none. */
export function numberIn(table: string, name: string): number {
  return Number(new RegExp(`^${name}:?\\s+(\\d+)`, "m").exec(table)?.[1] ?? 0);
}
