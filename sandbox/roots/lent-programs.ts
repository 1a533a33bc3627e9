import { existsSync, realpathSync } from "node:fs";
import { basename, join } from "node:path";
import { guestPaths } from "../guest/layout.ts";
import { findProgram, runTool, systemPath } from "../host-tools.ts";
import { badRoot } from "./confine.ts";
import { findSearchTools } from "./host-programs.ts";
import { lentBin } from "./layout.ts";
import { hostNode, nodeToolAt } from "./node-install.ts";
import { copyOf, script, type Tree } from "./tree.ts";

const lib = `${guestPaths.code}/lib`;
const libexec = `${guestPaths.code}/libexec`;
const gitCore = `${libexec}/git-core`;

export interface Lent {
  tree: Tree;
  perl: string[];
  node: string[];
}

/**
 * The host's programs, for a root that may have another C library or none. Each starts through the
 * host's loader, with the host's libraries, and nothing of that reaches the programs that it runs.
 */
export async function lendPrograms(names: readonly string[]): Promise<Lent> {
  const tree: Tree = {};

  /** Answers the command line that starts it. */
  async function lend(name: string, source = systemProgram(name)): Promise<string[]> {
    const program = `${libexec}/${name}`;
    tree[program] = name === "node" ? { bind: source } : copyOf(source);
    // It fails for a static program, which needs nothing.
    const listed = await runTool("ldd", [source]).catch(() => "");
    for (const [, library, path] of listed.matchAll(/^\s*(\S+) => (\/.*) \(0x/gm)) {
      tree[`${lib}/${basename(String(library))}`] ??= copyOf(String(path));
    }
    const loader = /^\s*(\/\S+).* \(0x/m.exec(listed)?.[1];
    if (!loader) return [program];
    tree[`${lib}/ld.so`] ??= copyOf(loader);
    return [`${lib}/ld.so`, "--library-path", lib, program];
  }
  const wrapper = (command: string[], ...before: string[]) =>
    script(...before, `exec ${command.join(" ")} "$@"`);

  const node = await lend("node", hostNode());
  // Node would take the loader for itself, and start that for each child.
  tree[`${lib}/exec-path.cjs`] = { content: `process.execPath = "${lentBin}/node";\n` };
  tree[`${lentBin}/node`] = wrapper([...node, "--require", `${lib}/exec-path.cjs`]);
  for (const name of ["npm", "npx"]) Object.assign(tree, nodeToolAt(guestPaths.code, name));

  const perl = [...(await lend("perl")), `-I${lib}/perl`];
  const strict = await runTool("perl", ["-e", 'use strict; print $INC{"strict.pm"}']);
  tree[`${lib}/perl/strict.pm`] = copyOf(strict);

  for (const [name, source] of Object.entries(findSearchTools())) {
    tree[`${lentBin}/${name}`] = wrapper(await lend(name, source));
  }
  for (const name of names.filter((other) => other !== "git")) {
    tree[`${lentBin}/${name}`] = wrapper(await lend(name));
  }
  if (!names.includes("git")) return { tree, perl, node };

  const git = await lend("git");
  const hostCore = (await runTool(systemProgram("git"), ["--exec-path"])).trim();
  const settings = `export GIT_EXEC_PATH=${gitCore} GIT_TEMPLATE_DIR="\${GIT_TEMPLATE_DIR-}"`;
  tree[`${lentBin}/git`] = wrapper(git, settings);
  tree[`${gitCore}/git`] = wrapper(git);
  for (const name of ["upload-pack", "receive-pack"]) {
    tree[`${gitCore}/git-${name}`] = wrapper([...git, name]);
  }
  for (const name of ["git-submodule", "git-sh-setup", "git-sh-i18n"]) {
    tree[`${gitCore}/${name}`] = copyOf(join(hostCore, name));
  }
  for (const name of ["git-sh-i18n--envsubst", "git-remote-http", "git-remote-https"]) {
    const source = join(hostCore, name);
    if (existsSync(source)) tree[`${gitCore}/${name}`] = wrapper(await lend(name, source));
  }
  return { tree, perl, node };
}

function systemProgram(name: string): string {
  const program = findProgram(name, systemPath);
  if (program) return realpathSync(program);
  throw badRoot(`neither it nor the host has ${name}. Install that in one of them`);
}
