import { findAgentSnapshot, snapshotFolder } from "./agent-snapshot.ts";
import type { Limits } from "./contract.ts";
import { guestPaths } from "./guest/layout.ts";
import { isRootless } from "./host-tools.ts";
import { launcherPath } from "./launcher.ts";
import { layerPaths } from "./layer.ts";
import { readKernelFile } from "./limits/kernel-files.ts";
import { agentPath, guestHostname, type RootFileSystem } from "./root-file-system.ts";

export interface Container {
  limits: Limits;
  root: RootFileSystem;
  layer: string;
  /** Host folders for `/workspace` and for the host's sockets. */
  workspace: string;
  sockets: string;
  /** Added to every command's environment. */
  env: Readonly<Record<string, string>>;
  /** Each `host:port` on the host's loopback that the sandbox may reach. */
  loopbackTargets: readonly string[];
}

/** The launcher's, within gVisor. It drops them all before it starts a shell. */
const capabilities = [
  "CHOWN",
  "DAC_OVERRIDE",
  "FOWNER",
  "SETGID",
  "SETPCAP",
  "SETUID",
  "SYS_ADMIN",
].map((name) => `CAP_${name}`);

const openFilesLimit = 65_536;

/** Each thread is slow to start here. V8 flags would void Node's built-in code cache. */
const agentArguments = (snapshot?: string): string[] => [
  "--v8-pool-size=1",
  ...(snapshot ? ["--snapshot-blob", `${guestPaths.snapshot}/${snapshot}`] : [agentPath]),
];

/**
 * How many of the workspace's files gVisor remembers. With its default of 1,000, each `git status`
 * of a larger repository asks the host about every file. An entry holds up to three descriptors.
 */
function cachedFiles(): number {
  const hostLimit = /^Max open files +\S+ +(\d+)/m.exec(readKernelFile("/proc/self/limits"))?.[1];
  return Math.min(Math.floor(Number(hostLimit) / 4), 25_000);
}

const bind = (destination: string, source: string, ...options: string[]) => ({
  type: "bind",
  destination,
  source,
  options: ["bind", ...options],
});

const virtual = (type: string, destination: string, ...options: string[]) => ({
  type,
  destination,
  source: type,
  options,
});

/** The `config.json` of a sandbox. */
export function ociSpec({
  root,
  layer,
  workspace,
  sockets,
  env,
  loopbackTargets,
  limits,
}: Container): object {
  const { home, tmp, journal } = layerPaths(layer);
  const environment = { ...root.env, ...env };
  const snapshot = findAgentSnapshot();
  const mode = isRootless ? "rootless" : "root";
  return {
    ociVersion: "1.0.2",
    hostname: guestHostname,
    root: { path: root.folder, readonly: true },
    process: {
      args: [
        ...root.perl,
        launcherPath,
        mode,
        ...root.node,
        ...agentArguments(snapshot),
        ...loopbackTargets,
      ],
      cwd: "/",
      env: Object.entries(environment).map(([name, value]) => `${name}=${value}`),
      user: { uid: 0, gid: 0, umask: 0o022 },
      capabilities: { bounding: capabilities, effective: capabilities, permitted: capabilities },
      noNewPrivileges: true,
      rlimits: [{ type: "RLIMIT_NOFILE", soft: openFilesLimit, hard: openFilesLimit }],
    },
    mounts: [
      ...Object.entries(root.binds).map(([path, source]) => bind(path, source, "ro")),
      ...root.hidden.map((path) => virtual("tmpfs", path, "ro")),
      // Its files count as memory, and no process can be killed for them.
      virtual("tmpfs", "/dev/shm", "mode=1777", `size=${limits.sandboxMemoryMb >> 1}m`),
      bind(guestPaths.workspace, workspace, "rw", `dcache=${cachedFiles()}`),
      bind(guestPaths.home, home, "rw"),
      bind("/tmp", tmp, "rw"),
      virtual("tmpfs", guestPaths.service),
      bind(guestPaths.sockets, sockets, "ro"),
      ...(snapshot ? [bind(guestPaths.snapshot, snapshotFolder, "ro")] : []),
      bind(guestPaths.journal, journal, "rw"),
    ],
    linux: {
      namespaces: ["pid", "network", "ipc", "uts", "mount"].map((type) => ({ type })),
    },
  };
}
