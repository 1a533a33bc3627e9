import { guestPaths } from "../guest/layout.ts";
import type { Tree } from "./tree.ts";

/** Part of the snapshot, unlike the home folder. Neither `git status` nor `git clean` looks there. */
export const installFolder = `${guestPaths.workspace}/.git/berth`;

export const venv = `${installFolder}/venv`;

/** The host's programs. */
export const lentBin = `${guestPaths.code}/bin`;

/** The server's Node, for Berth's own steps, whichever Node a root or a repository brings. */
export const berthNode = `${lentBin}/node`;

/** Programs that come before the root's own. */
export const overridingBin = `${guestPaths.code}/override`;

/** What one kind of root puts around Berth's own files. */
export interface RootPlan {
  tree: Tree;
  /** Folders within the binds that appear empty. */
  hidden: string[];
  /** The folders of PATH that follow the repository's own. */
  path: string[];
  env: Record<string, string>;
  /** The command lines that start the launcher's Perl and the agent's Node. */
  perl: string[];
  node: string[];
  /** The names that detection goes by. */
  programs: string[];
  /** The host's files whose change makes it another toolchain. */
  identity: string[];
}
