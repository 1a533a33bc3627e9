import {
  closeSync,
  existsSync,
  lstatSync,
  openSync,
  readdirSync,
  readFileSync,
  readSync,
} from "node:fs";
import { basename, dirname, join } from "node:path";
import { isExecutable, systemPath } from "../host-tools.ts";
import { badRoot, resolveIn } from "./confine.ts";
import { lentBin, overridingBin, type RootPlan } from "./layout.ts";
import { lendPrograms } from "./lent-programs.ts";
import { hostNode } from "./node-install.ts";
import { copyTree, type Tree } from "./tree.ts";

/** What any distribution has, BusyBox included, and Berth's steps take for granted. */
const basics = ["/bin/sh", "/usr/bin/env", "basename", "cat", "chmod", "grep", "ls", "mkdir", "rm"];

/**
 * What the host lends if the root's own will not do, with an option that Berth's steps use. A
 * program that knows the option has its name in it, which BusyBox's tar and an old git have not.
 */
const lendable = { bash: "", gzip: "", sed: "", git: "object-format", tar: "verbatim-files-from" };

/** A repository's own root: an unpacked image or a folder, around the files in `own`. */
export async function planOwnRoot(
  root: string,
  imageEnv: Record<string, string>,
  own: Tree,
): Promise<RootPlan> {
  const { PATH = systemPath, ...env } = imageEnv;
  const path = PATH.split(":").filter((folder) => folder.startsWith("/"));
  const find = (name: string): string | undefined =>
    (name.startsWith("/") ? [name] : path.map((folder) => join(folder, name))).find((candidate) =>
      isExecutable(resolveIn(root, candidate)),
    );

  const missing = basics.filter((name) => !find(name));
  if (missing.length > 0) {
    const advice = "Add a shell and the core utilities to it: BusyBox is enough";
    throw badRoot(`it lacks ${missing.join(", ")}. ${advice}`);
  }
  if (processorOf(resolveIn(root, "/bin/sh")) !== processorOf(hostNode())) {
    throw badRoot(`its /bin/sh is no program for this ${process.arch} host. Build it for that`);
  }
  const unfit = Object.entries(lendable).flatMap(([name, option]) => {
    const program = find(name);
    const file = program && resolveIn(root, program);
    return file && readFileSync(file).includes(option) ? [] : [name];
  });
  const { tree, perl, node } = await lendPrograms(unfit);
  for (const name of unfit) tree[`${overridingBin}/${name}`] = { link: `${lentBin}/${name}` };

  const python = find("python3");
  if (python && !find("python")) tree[`${lentBin}/python`] = { link: python };
  const pythonPrograms = python
    ? ["python", ...(hasPip(resolveIn(root, python)) ? ["pip"] : [])]
    : [];
  return {
    tree: { ...graft(root, "/", { ...own, ...tree }), ...tree },
    hidden: [],
    path: [...path, lentBin],
    // An image's Python packages are what it was chosen for.
    env: {
      ...env,
      BERTH_VENV_OPTIONS: "--system-site-packages",
      SHELL: unfit.includes("bash") ? `${lentBin}/bash` : String(find("bash")),
    },
    perl,
    node,
    programs: ["node", "npm", ...pythonPrograms, ...["uv", "cargo", "go"].filter(find)],
    identity: find("node") ? [] : [hostNode()],
  };
}

/** The root's entries, but for those in the way of `own`. The root itself is never written. */
function graft(root: string, folder: string, own: Tree): Tree {
  const paths = Object.keys(own);
  const parts = readdirSync(join(root, folder)).map((name): Tree => {
    const path = join(folder, name);
    const source = join(root, path);
    const isFolder = lstatSync(source).isDirectory();
    if (path in own) return {};
    if (paths.some((other) => other.startsWith(`${path}/`))) {
      return isFolder ? graft(root, path, own) : {};
    }
    // Each mount slows the boot, and /etc has dozens of small folders.
    if (!isFolder || path.startsWith("/etc/")) return copyTree(source, path);
    const isBare = !isReadable(source) || readdirSync(source).length === 0;
    return { [path]: isBare ? "folder" : { bind: source } };
  });
  return Object.assign({}, ...parts);
}

const isReadable = (folder: string): boolean => (lstatSync(folder).mode & 0o005) === 0o005;

function hasPip(python: string): boolean {
  const lib = join(dirname(dirname(python)), "lib");
  return existsSync(join(lib, basename(python), "ensurepip/__main__.py"));
}

/** An ELF header's `e_machine`. */
function processorOf(program: string): number {
  const header = Buffer.alloc(20);
  const file = openSync(program, "r");
  readSync(file, header);
  closeSync(file);
  return header.readUInt16LE(18);
}
