import { homedir } from "node:os";
import { resolve } from "node:path";

/** Resolves a path as a shell would, `~` included, for places where no shell has seen it. */
export function absolutePath(path: string, from = "."): string {
  return resolve(from, path.replace(/^~(?=\/|$)/, homedir));
}
