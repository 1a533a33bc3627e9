import { createHash, randomUUID } from "node:crypto";
import * as fs from "node:fs";
import { homedir } from "node:os";
import { dirname, join } from "node:path";
import { fileURLToPath } from "node:url";
import { guestPaths, sandboxUser, sandboxUserId } from "./guest/layout.ts";
import { launcher, launcherPath } from "./launcher.ts";
import type { NodeInstall } from "./node-install.ts";
import {
  commandShell,
  commandShellPath,
  residentShell,
  residentShellPath,
} from "./shell-scripts.ts";

/** What every sandbox sees around its layer. All of it is read-only. */
export interface RootFileSystem {
  /** The generated tree on the host: `/etc`, the agent's code and the mount points. */
  folder: string;
  /** Sandbox path to host path. */
  binds: Record<string, string>;
  /** Folders within the binds that appear empty. */
  hidden: string[];
}

/** A file's content, a link's target, or a folder. */
type Entry = { content: string | Buffer } | { link: string } | "folder";
type Tree = Record<string, Entry>;

const systemFolders = ["/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32"];

/** Tables that the system's programs need, and that say nothing of the host's owner. */
const publicTables = [
  "alternatives",
  "debian_version",
  "ld.so.cache",
  "localtime",
  "mime.types",
  "os-release",
  "protocols",
  "services",
];

export const guestHostname = "berth";

export const agentPath = `${guestPaths.code}/agent.cjs`;

const generatedFiles = {
  "/etc/passwd": [
    "root:x:0:0:root:/root:/usr/sbin/nologin",
    `${sandboxUser}:x:${sandboxUserId}:${sandboxUserId}::${guestPaths.home}:/bin/bash`,
    "nobody:x:65534:65534:nobody:/nonexistent:/usr/sbin/nologin",
  ],
  "/etc/group": ["root:x:0:", `${sandboxUser}:x:${sandboxUserId}:`, "nogroup:x:65534:"],
  "/etc/hostname": [guestHostname],
  "/etc/hosts": [`127.0.0.1 localhost ${guestHostname}`, "::1 localhost ip6-localhost"],
  "/etc/nsswitch.conf": ["passwd: files", "group: files", "hosts: files"],
  // Inode numbers change with each mount, and git would hash every file again.
  "/etc/gitconfig": [
    "[core]\n\tcheckStat = minimal\n\ttrustCtime = false",
    `[user]\n\tname = Berth\n\temail = ${sandboxUser}@localhost`,
  ],
  [launcherPath]: [launcher],
  [residentShellPath]: [residentShell],
  [commandShellPath]: [commandShell],
};

export interface RootOptions {
  /** Where generated trees are kept. */
  folder: string;
  node: NodeInstall;
  caBundle: string;
  /** Host folders that no sandbox may see, even if they are under `/usr`. */
  secrets: readonly string[];
}

/** A tree is named for its content, so an upgrade changes nothing under a running sandbox. */
export function prepareRootFileSystem({
  folder,
  node,
  caBundle,
  secrets,
}: RootOptions): RootFileSystem {
  const tree: Tree = { [guestPaths.caBundle]: { content: caBundle }, "/var/tmp": { link: "/tmp" } };
  const binds = { ...node.binds };
  for (const path of systemFolders.filter((candidate) => fs.existsSync(candidate))) {
    if (fs.lstatSync(path).isSymbolicLink()) tree[path] = { link: fs.readlinkSync(path) };
    else binds[path] = path;
  }
  for (const [path, source] of Object.entries(binds)) {
    tree[path] = fs.statSync(source).isDirectory() ? "folder" : { content: "" };
  }
  const { workspace, home, service } = guestPaths;
  for (const path of ["/dev", "/proc", "/sys", "/tmp", workspace, home, service])
    tree[path] = "folder";
  for (const [path, link] of Object.entries(node.links)) tree[path] = { link };
  for (const [path, lines] of Object.entries(generatedFiles)) {
    tree[path] = { content: `${lines.join("\n")}\n` };
  }
  for (const name of publicTables) copy(tree, `/etc/${name}`, `/etc/${name}`);
  copy(tree, fileURLToPath(new URL("./guest/agent.cjs", import.meta.url)), agentPath);

  const name = createHash("sha256").update(JSON.stringify(tree)).digest("hex").slice(0, 16);
  if (!fs.existsSync(join(folder, name))) plant(tree, join(folder, name));
  const hidden = ["/usr/etc", "/usr/local/etc", homedir(), ...secrets].filter(
    (path) => path.startsWith("/usr/") && fs.existsSync(path),
  );
  return { folder: join(folder, name), binds, hidden };
}

function copy(tree: Tree, source: string, path: string): void {
  const stats = fs.lstatSync(source, { throwIfNoEntry: false });
  if (stats?.isSymbolicLink()) tree[path] = { link: fs.readlinkSync(source) };
  else if (stats?.isFile()) tree[path] = { content: fs.readFileSync(source) };
  else if (stats?.isDirectory()) {
    for (const name of fs.readdirSync(source)) copy(tree, join(source, name), join(path, name));
  }
}

/** Sets every mode itself: the server's umask must not shut the commands' user out. */
function plant(tree: Tree, target: string): void {
  const draft = `${target}.${randomUUID()}`;
  const makeFolder = (folder: string): void => {
    if (fs.existsSync(folder)) return;
    makeFolder(dirname(folder));
    fs.mkdirSync(folder);
    fs.chmodSync(folder, 0o755);
  };
  for (const [guestPath, entry] of Object.entries(tree)) {
    const path = join(draft, guestPath);
    makeFolder(entry === "folder" ? path : dirname(path));
    if (entry === "folder") continue;
    if ("link" in entry) {
      fs.symlinkSync(entry.link, path);
    } else {
      fs.writeFileSync(path, entry.content);
      fs.chmodSync(path, guestPath === commandShellPath ? 0o755 : 0o644);
    }
  }
  fs.renameSync(draft, target);
}
