import { chmod, mkdir, readdir, realpath } from "node:fs/promises";
import { join, resolve } from "node:path";
import type { Sandboxes, SandboxesOptions } from "./contract.ts";
import { openEgress } from "./egress/egress.ts";
import {
  destroyAllContainers,
  destroyContainers,
  findContainers,
  requireRunsc,
} from "./gvisor-runsc-driver.ts";
import { prepareGroupParents } from "./limits/group-parents.ts";
import { resolveLimits } from "./limits/limits.ts";
import { LiveSandbox, type SandboxHost } from "./live-sandbox.ts";
import { findHostPrograms } from "./roots/host-programs.ts";
import { Roots } from "./roots/roots.ts";
import { GvisorSandboxes } from "./sandboxes.ts";

/** Processes are found by this path, so every way to spell the folder must give the same one. */
async function statePaths(given: string) {
  const folder = await realpath(given).catch(() => resolve(given));
  return { folder, bundles: join(folder, "running") };
}

/**
 * Opens the sandboxes of a state folder, and adopts those that still run. One process at a time
 * may hold a folder open.
 *
 * @example
 * const sandboxes = await openSandboxes({ folder: join(data, "sandboxes") });
 * const sandbox = await sandboxes.wake({ layer, snapshot });
 */
export async function openSandboxes(options: SandboxesOptions): Promise<Sandboxes> {
  const { log, serveDoor, env = process.env } = options;
  const runsc = await requireRunsc(options.runsc);
  await mkdir(join(options.folder, "running"), { recursive: true, mode: 0o700 });
  const { folder, bundles } = await statePaths(options.folder);
  // The sockets in it are open to all, for the guests' sake.
  await chmod(bundles, 0o700);

  const programs = findHostPrograms(env);
  const egress = await openEgress({ folder, env, programs, log, serveDoor });
  const roots = new Roots({ folder, env, programs: await programs, files: egress.files, log });
  const limits = resolveLimits(options.limits);
  const host = { runsc, roots, egress, limits, groupParents: prepareGroupParents() };
  const adopted = await adoptRunning(host, bundles);
  if (adopted.length > 0) log?.info({ sandboxes: adopted.length }, "Adopted running sandboxes");

  await roots.sweep(adopted.map(({ rootFolder }) => rootFolder));
  return new GvisorSandboxes(host, bundles, adopted, log);
}

/** Clears away the bundles of sandboxes that have ended, or whose layer is gone. */
async function adoptRunning(host: SandboxHost, bundles: string): Promise<LiveSandbox[]> {
  const running = findContainers(bundles);
  const adopted: LiveSandbox[] = [];
  for (const name of new Set([...running, ...(await readdir(bundles))])) {
    const bundle = join(bundles, name);
    const sandbox = running.has(name) && (await LiveSandbox.adopt(host, bundle).catch(() => {}));
    if (sandbox) adopted.push(sandbox);
    else await destroyContainers(bundle);
  }
  return adopted;
}

/** Ends every sandbox and mount of a folder that no server holds, and answers how many ran. */
export async function stopAllSandboxes(
  options: Pick<SandboxesOptions, "folder" | "runsc">,
): Promise<number> {
  const { bundles } = await statePaths(options.folder);
  const { size } = findContainers(bundles);
  await destroyAllContainers(bundles);
  return size;
}
