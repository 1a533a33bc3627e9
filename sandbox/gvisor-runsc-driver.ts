import { spawn } from "node:child_process";
import { closeSync, openSync } from "node:fs";
import { mkdir, readdir, readFile, rm, symlink, writeFile } from "node:fs/promises";
import { dirname, join, resolve } from "node:path";
import { fileURLToPath } from "node:url";
import { BerthError } from "../actors/error.ts";
import { awaitExit, findProcesses, killProcesses, parentOf } from "./host-processes.ts";
import { findProgram, isExecutable, isRootless, runTool, systemPath } from "./host-tools.ts";
import { layerPaths } from "./layer.ts";
import { groupLinks, removeGroups } from "./limits/control-groups.ts";
import { readKernelFile } from "./limits/kernel-files.ts";
import { type Container, ociSpec } from "./oci-spec.ts";

export interface Runsc {
  path: string;
  version: string;
}

/** The oldest release that the tests run on. Debian 12's own lacks systrap and directfs. */
const oldestRelease = 20240729;

export const gvisorFix = "Run `npm run setup`, which installs gVisor.";

/** The path of runsc: the given one, else the one that set-up installed, else the one on PATH. */
export function findRunsc(given?: string): string | undefined {
  if (given) return given.includes("/") ? [resolve(given)].find(isExecutable) : findProgram(given);
  const installed = fileURLToPath(new URL("../../.tools/bin/runsc", import.meta.url));
  return isExecutable(installed) ? installed : findProgram("runsc");
}

/** Throws `no-gvisor` unless there is a runsc that runs and is new enough. */
export async function requireRunsc(given?: string): Promise<Runsc> {
  const refuse = (problem: string): BerthError =>
    new BerthError("no-gvisor", `${problem}, and Berth runs nothing unsandboxed. ${gvisorFix}`);
  const path = findRunsc(given);
  if (!path) throw refuse(`gVisor's runsc was not found${given ? ` at ${given}` : ""}`);
  const banner = await runTool(path, ["--version"]).catch(() => "");
  const version = /^runsc version (\S+)/.exec(banner)?.[1];
  if (!version) throw refuse(`${path} is not a working runsc`);
  // A build from source has no date, and gets the benefit of the doubt.
  if (Number(/20\d{6}/.exec(version)?.[0]) < oldestRelease) {
    throw refuse(`${path} is gVisor ${version}, older than the ${oldestRelease} that is needed`);
  }
  return { path, version };
}

const runscFlags = [
  // Relative to the bundle, so that runsc's control socket fits in sun_path.
  "--root=/proc/self/cwd/state",
  "--platform=systrap",
  "--network=none",
  // The guest may connect to the host's sockets. Those that it binds stay inside gVisor.
  "--host-uds=open",
  // Writes must reach the layer, which nothing else writes while the sandbox runs.
  "--overlay2=none",
  "--file-access-mounts=exclusive",
  "--ignore-cgroups",
];

/** `redirect_dir` lets a snapshot's folders be renamed. The kernel refuses it with `userxattr`. */
export const overlayOptions = isRootless
  ? "userxattr,index=off"
  : "redirect_dir=on,index=off,metacopy=off";

/** A mount namespace of its own, so that a mount ends with the last process in it. */
export const unshareFlags = isRootless ? ["--mount", "--map-root-user"] : ["--mount"];

/**
 * The first argument holds the overlay's options, if there is one, and the rest is runsc. Should the
 * host run out of memory, its kernel takes a sandbox before it takes the server. Deno hands its
 * sockets down, and an agent would go on dialling one that its own runsc keeps open.
 */
const prepareThenRun = `
  set -e
  for fd in /proc/self/fd/*; do fd=\${fd##*/}; if ((fd > 2)); then exec {fd}>&-; fi; done
  for members in ${groupLinks}/*; do if [ -e "$members" ]; then echo 0 >"$members"; fi; done
  { echo 500 >/proc/self/oom_score_adj; } 2>&- || :
  if [ "$1" ]; then mount --no-mtab -t overlay -o "$1" berth workspace; fi
  shift
  exec "$@"`;

/** Links in the bundle stand for the folders, since mount options cannot hold every path. */
async function overlayMount(
  bundle: string,
  lowers: readonly string[],
  upper: string,
  work: string,
): Promise<string> {
  const below = Object.fromEntries(lowers.map((lower, depth) => [`lower${depth}`, lower]));
  const links = Object.entries({ ...below, upper, work });
  await Promise.all(links.map(([name, folder]) => symlink(folder, join(bundle, name))));
  const folders = `lowerdir=${Object.keys(below).join(":")},upperdir=upper,workdir=work`;
  return `${overlayOptions},${folders}`;
}

/** runsc hands this flag to each process that it starts, which marks them all as the bundle's. */
const markerOf = (folder: string): string => `--log=${folder}/`;

const kernelPidFile = "kernel.pid";

export interface Boot extends Omit<Container, "workspace"> {
  /** The folder for the container's configuration, state and logs. */
  bundle: string;
  lowers: readonly string[];
}

/** Starts a sandbox in a session of its own. `ended` tells what it logged before it ended. */
export async function startContainer(
  runsc: Runsc,
  boot: Boot,
): Promise<{ ended: Promise<string> }> {
  const { bundle, lowers } = boot;
  const { upper, work } = layerPaths(boot.layer);
  const workspace = lowers.length > 0 ? join(bundle, "workspace") : upper;
  await mkdir(workspace, { recursive: true });
  await writeFile(join(bundle, "config.json"), JSON.stringify(ociSpec({ ...boot, workspace })));

  const mount = lowers.length > 0 ? await overlayMount(bundle, lowers, upper, work) : "";
  const flags = [`${markerOf(bundle)}runsc.log`, ...runscFlags];
  const run = [runsc.path, ...flags, "run", `--pid-file=${kernelPidFile}`, "berth"];
  const outputPath = join(bundle, "output.log");
  const output = openSync(outputPath, "a");
  const child = spawn(
    "unshare",
    [...unshareFlags, "bash", "--norc", "-c", prepareThenRun, "bash", mount, ...run],
    {
      cwd: bundle,
      env: { PATH: systemPath },
      stdio: ["ignore", output, output],
      detached: true,
    },
  );
  closeSync(output);
  child.unref();
  const ended = new Promise<string>((settle) => {
    child.once("error", ({ message }) => settle(message));
    child.once("exit", () => settle(readFile(outputPath, "utf8").catch(() => "")));
  });
  return { ended };
}

/** The process that runs all of a sandbox's system calls, once it has started. */
export function findKernel(bundle: string): number | undefined {
  return Number(readKernelFile(join(bundle, kernelPidFile))) || undefined;
}

export function signalKernel(bundle: string, signal: NodeJS.Signals): void {
  const pid = findKernel(bundle);
  try {
    if (pid) process.kill(pid, signal);
  } catch {
    // It has ended, which its connections tell.
  }
}

/** The names of the bundles in a folder that have a process. */
export function findContainers(bundles: string): Set<string> {
  return new Set([...findProcesses(markerOf(bundles)).values()].map((rest) => dirname(rest)));
}

/** How long a sandbox that was asked to end may take before it is killed. */
const shutdownLimitMs = 5000;

/** Ends every process of a bundle, and deletes it and its control groups. */
export async function destroyContainers(
  folder: string,
  askToEnd?: () => Promise<void>,
): Promise<void> {
  // `runsc run` ends after the processes that it started, which spares a search of all the host's.
  const runsc = askToEnd && parentOf(findKernel(folder), markerOf(folder));
  askToEnd?.().catch(() => {});
  if (!runsc || !(await awaitExit([runsc], shutdownLimitMs))) await killProcesses(markerOf(folder));
  await removeGroups(folder);
  await rm(folder, { recursive: true, force: true });
}

export async function destroyAllContainers(bundles: string): Promise<void> {
  await killProcesses(markerOf(bundles));
  for (const name of await readdir(bundles).catch(() => []))
    await removeGroups(join(bundles, name));
  await rm(bundles, { recursive: true, force: true });
}

export function isContainerRunning(bundle: string): boolean {
  return findProcesses(markerOf(bundle)).size > 0;
}
