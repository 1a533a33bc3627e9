import { BerthError } from "../../../actors/error.ts";
import type { FileOptions, Sandbox } from "../../../sandbox/contract.ts";

const maxListBytes = 16 * 1024 * 1024;

/** Reads a guest's list of paths, each ended by a NUL. A character of the answer is a byte. */
export async function readPaths(
  sandbox: Sandbox,
  file: string,
  options?: FileOptions,
): Promise<string[]> {
  let list = "";
  for await (const chunk of await sandbox.read(file, options)) {
    list += chunk.toString("latin1");
    if (list.length > maxListBytes) {
      const message =
        "The install left too many files among the tracked ones. Put them in a folder.";
      throw new BerthError("install-failed", message);
    }
  }
  return list
    .split("\0")
    .slice(0, -1)
    .map((path) => path.replace(/\/$/, ""));
}

/** Writes such a list to a file in the guest's `/tmp`. */
export async function writePaths(sandbox: Sandbox, file: string, paths: string[]): Promise<void> {
  const list = Buffer.from(paths.map((path) => `${path}\0`).join(""), "latin1");
  await sandbox.write(file, list, { root: "/tmp" });
}
