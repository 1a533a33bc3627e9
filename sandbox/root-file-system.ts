import { fileURLToPath } from "node:url";
import { guestPaths, sandboxUser, sandboxUserId } from "./guest/layout.ts";
import { launcher, launcherPath } from "./launcher.ts";
import { installFolder, overridingBin, type RootPlan, venv } from "./roots/layout.ts";
import { copyOf, plant, script, type Tree } from "./roots/tree.ts";
import {
  commandShell,
  commandShellPath,
  residentShell,
  residentShellPath,
} from "./shell-scripts.ts";
import { terminalFiles } from "./terminal.ts";

/** What a sandbox sees around its layer. All of it is read-only. */
export interface RootFileSystem extends Omit<RootPlan, "tree" | "path"> {
  /** The generated tree on the host: `/etc`, the agent's code and the mount points. */
  folder: string;
  /** Sandbox path to host path. */
  binds: Record<string, string>;
}

export const guestHostname = "berth";

export const agentPath = `${guestPaths.code}/agent.cjs`;

const generatedFiles = {
  "/etc/passwd": [
    "root:x:0:0:root:/root:/usr/sbin/nologin",
    `${sandboxUser}:x:${sandboxUserId}:${sandboxUserId}::${guestPaths.home}:/bin/bash`,
    "nobody:x:65534:65534:nobody:/nonexistent:/usr/sbin/nologin",
  ],
  "/etc/group": ["root:x:0:", `${sandboxUser}:x:${sandboxUserId}:`, "nogroup:x:65534:"],
  "/etc/bash.bashrc": [String.raw`if [ "$PS1" ]; then PS1='\u:\w\$ '; fi`],
  "/etc/hostname": [guestHostname],
  "/etc/hosts": [`127.0.0.1 localhost ${guestHostname}`, "::1 localhost ip6-localhost"],
  "/etc/nsswitch.conf": ["passwd: files", "group: files", "hosts: files"],
  // Inode numbers change with each mount, and git would hash every file again. The threads that
  // preload the index cost more under gVisor than they save.
  "/etc/gitconfig": [
    "[core]\n\tcheckStat = minimal\n\ttrustCtime = false\n\tpreloadIndex = false",
    `[user]\n\tname = Berth\n\temail = ${sandboxUser}@localhost`,
  ],
  [launcherPath]: [launcher],
  [residentShellPath]: [residentShell],
};

/** A root is read-only, so pip installs into the checkout's environment, and first makes that. */
const pip = script(
  `if [ ! -e ${venv}/bin/python ]; then`,
  `  python3 -m venv $BERTH_VENV_OPTIONS ${venv} || exit`,
  `elif [ ! -e ${venv}/bin/pip3 ]; then`,
  `  ${venv}/bin/python -m ensurepip --default-pip >/dev/null || exit`,
  "fi",
  `exec ${venv}/bin/python -m pip "$@"`,
);

/** Each tool keeps what it fetches where a snapshot holds it. */
const installEnv = {
  UV_PROJECT_ENVIRONMENT: venv,
  UV_CACHE_DIR: `${installFolder}/store/uv`,
  CARGO_HOME: `${installFolder}/cargo`,
  GOPATH: `${installFolder}/go`,
  GOMODCACHE: `${installFolder}/go/pkg/mod`,
  GOBIN: `${installFolder}/bin`,
  GOCACHE: `${installFolder}/store/go`,
  CARGO_INSTALL_ROOT: installFolder,
};

/** Berth's part of every root. `files` are the proxy's: certificates and registries. */
export function berthFiles(files: Record<string, string>): Tree {
  const { workspace, home, service } = guestPaths;
  const tree: Tree = {
    "/var/tmp": { link: "/tmp" },
    [agentPath]: copyOf(fileURLToPath(new URL("./guest/agent.cjs", import.meta.url))),
    [commandShellPath]: { content: `${commandShell}\n`, isExecutable: true },
    [`${overridingBin}/pip`]: pip,
    [`${overridingBin}/pip3`]: pip,
  };
  for (const path of ["/dev", "/proc", "/sys", "/tmp", workspace, home, service]) {
    tree[path] = "folder";
  }
  for (const [path, lines] of Object.entries(generatedFiles)) {
    tree[path] = { content: `${lines.join("\n")}\n` };
  }
  for (const [path, content] of Object.entries(files)) tree[path] = { content };
  return tree;
}

/** Writes the generated tree of a root into the folder `trees`. */
export function buildRoot(
  { tree, path, ...plan }: RootPlan,
  own: Tree,
  trees: string,
): RootFileSystem {
  const binds = Object.entries(tree).flatMap(([guestPath, entry]) =>
    typeof entry === "object" && "bind" in entry ? [[guestPath, entry.bind]] : [],
  );
  const env = {
    SHELL: "/bin/bash",
    LANG: "C.UTF-8",
    ...plan.env,
    ...installEnv,
    // A repository's own programs come before any that the root has.
    PATH: [`${installFolder}/bin`, `${venv}/bin`, overridingBin, ...path].join(":"),
    HOME: guestPaths.home,
    USER: sandboxUser,
    LOGNAME: sandboxUser,
  };
  const folder = plant({ ...tree, ...own, ...terminalFiles(plan.perl) }, trees);
  return { ...plan, env, folder, binds: Object.fromEntries(binds) };
}
