import { existsSync, realpathSync } from "node:fs";
import { delimiter, dirname, join, relative } from "node:path";
import { BerthError } from "../actors/error.ts";
import { findProgram } from "./host-tools.ts";

/** Where a Node from outside `/usr` appears in a sandbox. */
const guestPrefix = "/opt/node";

/** How the host's Node, with npm, npx and corepack, gets into a sandbox. */
export interface NodeInstall {
  /** The folder above `bin/node`, in the sandbox. */
  prefix: string;
  hasHeaders: boolean;
  /** Sandbox path to host path. */
  binds: Record<string, string>;
  /** Sandbox path to link target. */
  links: Record<string, string>;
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
  const binds: NodeInstall["binds"] = {};
  const links: NodeInstall["links"] = {};
  if (isSystemPath(node)) {
    links[`${guestPrefix}/bin/node`] = node;
  } else {
    binds[`${guestPrefix}/bin/node`] = node;
    if (hasHeaders) binds[`${guestPrefix}/include/node`] = headers;
  }
  for (const name of ["npm", "npx", "corepack"]) {
    const script = findNodeTool(name) ?? "";
    const [hostPackage, packageName] = /^.*\/node_modules\/(npm|corepack)(?=\/)/.exec(script) ?? [];
    if (isSystemPath(script)) {
      links[`${guestPrefix}/bin/${name}`] = script;
    } else if (hostPackage) {
      const guestPackage = `${guestPrefix}/lib/node_modules/${packageName}`;
      binds[guestPackage] = hostPackage;
      links[`${guestPrefix}/bin/${name}`] = join(guestPackage, relative(hostPackage, script));
    }
  }
  return { prefix, hasHeaders, binds, links };
}

/** Holds `node`, `npm`, `npx` and `corepack` in every sandbox. */
export const guestNodeBin = `${guestPrefix}/bin`;
