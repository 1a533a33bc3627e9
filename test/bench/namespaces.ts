import { type SpawnOptions, spawn } from "node:child_process";
import { fileURLToPath } from "node:url";

/**
 * Runs a script as the first process of new PID and mount namespaces, and of those in `more`. All
 * that it starts ends with it. An ordinary user gets a user namespace too.
 */
export function runInNamespaces(
  more: string[],
  script: URL,
  args: string[],
  options: SpawnOptions,
) {
  const asRoot = process.getuid() === 0 ? [] : ["--map-root-user"];
  const namespaces = ["--pid", "--kill-child", "--mount-proc", ...more, ...asRoot];
  const node = [process.execPath, "--import", import.meta.resolve("tsx")];
  return spawn("unshare", [...namespaces, ...node, fileURLToPath(script), ...args], options);
}
