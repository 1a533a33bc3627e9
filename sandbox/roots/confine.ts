import { lstatSync, readlinkSync } from "node:fs";
import { dirname, join } from "node:path";
import { BerthError } from "../../actors/error.ts";

/** Linux's own bound. */
const maxLinks = 40;

export const badRoot = (message: string): BerthError =>
  new BerthError("bad-root-file-system", message);

/** Where a path leads for a process whose root is `root`. No link and no `..` leads out of it. */
export function resolveIn(root: string, path: string): string {
  const pending = path.split("/");
  let reached = "/";
  let links = 0;
  for (let name = pending.shift(); name !== undefined; name = pending.shift()) {
    const next = join(reached, name);
    if (!isLink(join(root, next))) {
      reached = next;
      continue;
    }
    if (++links > maxLinks) throw badRoot(`${path} is a loop of links`);
    const target = readlinkSync(join(root, next));
    reached = target.startsWith("/") ? "/" : dirname(next);
    pending.unshift(...target.split("/"));
  }
  return join(root, reached);
}

function isLink(path: string): boolean {
  try {
    return lstatSync(path, { throwIfNoEntry: false })?.isSymbolicLink() ?? false;
  } catch (error) {
    // What lies below a file, or in a closed folder, cannot be followed either.
    if (/^(ENOTDIR|EACCES)$/.test(String((error as NodeJS.ErrnoException).code))) return false;
    throw error;
  }
}

export const isWithin = (folder: string, path: string): boolean =>
  join(path, "/").startsWith(join(folder, "/"));
