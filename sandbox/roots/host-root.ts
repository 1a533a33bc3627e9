import { existsSync, lstatSync, readlinkSync } from "node:fs";
import { systemPath } from "../host-tools.ts";
import { cargoHomeOf, findSearchTools, type HostPrograms, homeOf } from "./host-programs.ts";
import { hostToolchains } from "./host-toolchains.ts";
import { lentBin, type RootPlan } from "./layout.ts";
import { describeNodeInstall, findNodeTool, guestNodeBin, hostNode } from "./node-install.ts";
import { copyOf, copyTree, type Tree } from "./tree.ts";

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

/** The host's own system and toolchains. No sandbox sees `secrets`, even under `/usr`. */
export function planHostRoot(
  programs: HostPrograms,
  env: NodeJS.ProcessEnv,
  secrets: readonly string[],
): RootPlan {
  const tree: Tree = {};
  for (const path of systemFolders.filter((candidate) => existsSync(candidate))) {
    tree[path] = lstatSync(path).isSymbolicLink() ? { link: readlinkSync(path) } : { bind: path };
  }
  for (const name of publicTables) Object.assign(tree, copyTree(`/etc/${name}`, `/etc/${name}`));
  for (const [name, path] of Object.entries(findSearchTools())) {
    tree[`${lentBin}/${name}`] = copyOf(path);
  }
  tree[`${lentBin}/node`] = { link: `${guestNodeBin}/node` };

  const node = describeNodeInstall();
  const toolchains = hostToolchains(programs, env);
  const all = (part: "hidden" | "path" | "programs" | "identity"): string[] => [
    ...new Set(toolchains.flatMap((toolchain) => toolchain[part] ?? [])),
  ];
  const hidden = ["/usr/etc", "/usr/local/etc", homeOf(env), cargoHomeOf(env), ...secrets]
    .filter((path) => path.startsWith("/usr/") && existsSync(path))
    .filter((path, _, paths) => !paths.some((other) => path.startsWith(`${other}/`)));
  return {
    tree: Object.assign(tree, node.tree, ...toolchains.map((toolchain) => toolchain.tree)),
    hidden: [...hidden, ...all("hidden")],
    path: [guestNodeBin, ...all("path"), lentBin, systemPath],
    env: Object.assign(
      node.hasHeaders ? { npm_config_nodedir: node.prefix } : {},
      ...toolchains.map((toolchain) => toolchain.env),
    ),
    perl: ["perl"],
    node: [`${guestNodeBin}/node`],
    programs: ["node", ...(findNodeTool("npm") ? ["npm"] : []), ...all("programs")],
    identity: [hostNode(), ...node.manifests, ...all("identity")],
  };
}
