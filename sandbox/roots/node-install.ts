import { existsSync, realpathSync } from "node:fs";
import { delimiter, dirname, join, relative } from "node:path";
import { BerthError } from "../../actors/error.ts";
import { findProgram } from "../host-tools.ts";
import type { Tree } from "./tree.ts";

/** Where a Node from outside `/usr` appears in a sandbox. */
const guestPrefix = "/opt/node";

/** How the host's Node, with npm, npx and corepack, gets into a sandbox. */
export interface NodeInstall {
  /** The folder above `bin/node`, in the sandbox. */
  prefix: string;
  hasHeaders: boolean;
  tree: Tree;
  /** The host's files that hold the versions of npm and corepack. */
  manifests: string[];
}

/** The running Node or, under Deno, the one on PATH. */
export function hostNode(): string {
  const node = process.versions.deno ? findProgram("node") : process.execPath;
  if (!node)
    throw new BerthError("no-node", "Sandboxes need Node. Install it, and put it on PATH.");
  return realpathSync(node);
}

/** The script behind a program that comes with Node. */
export function findNodeTool(name: string): string | undefined {
  const program = findProgram(name, [dirname(hostNode()), process.env.PATH].join(delimiter));
  return program && realpathSync(program);
}

const isSystemPath = (path: string): boolean => path.startsWith("/usr/");

/** Takes single parts of the prefix, which may be a folder like `~/.local`, with much else in it. */
export function describeNodeInstall(): NodeInstall {
  const node = hostNode();
  const hostPrefix = dirname(dirname(node));
  const headers = join(hostPrefix, "include/node");
  const hasHeaders = existsSync(join(headers, "node.h"));
  const prefix = isSystemPath(node) ? hostPrefix : guestPrefix;
  const tree: Tree = {
    [`${guestNodeBin}/node`]: isSystemPath(node) ? { link: node } : { bind: node },
  };
  if (hasHeaders && !isSystemPath(node)) tree[`${guestPrefix}/include/node`] = { bind: headers };
  const manifests: string[] = [];
  for (const name of ["npm", "npx", "corepack"]) {
    const script = findNodeTool(name);
    if (!script) continue;
    manifests.push(join(script, "../../package.json"));
    if (isSystemPath(script)) tree[`${guestNodeBin}/${name}`] = { link: script };
    else Object.assign(tree, nodeToolAt(guestPrefix, name));
  }
  return { prefix, hasHeaders, tree, manifests };
}

/** A program that comes with Node, and its package, under another prefix. */
export function nodeToolAt(prefix: string, name: string): Tree {
  const script = findNodeTool(name) ?? "";
  const [hostPackage, packageName] = /^.*\/node_modules\/(npm|corepack)(?=\/)/.exec(script) ?? [];
  if (!hostPackage) return {};
  const guestPackage = `${prefix}/lib/node_modules/${packageName}`;
  return {
    [guestPackage]: { bind: hostPackage },
    [`${prefix}/bin/${name}`]: { link: join(guestPackage, relative(hostPackage, script)) },
  };
}

/** Holds `node`, `npm`, `npx` and `corepack` in every sandbox. */
export const guestNodeBin = `${guestPrefix}/bin`;
