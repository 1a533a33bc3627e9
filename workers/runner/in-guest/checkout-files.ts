import { spawnSync } from "node:child_process";
import { existsSync, lstatSync, readdirSync, realpathSync, type Stats } from "node:fs";

/**
 * A path as its bytes, one per character. File names need not be UTF-8, and one that is not must
 * still be salvaged.
 */
export type RawPath = string;

export const bytes = (path: RawPath): Buffer => Buffer.from(path, "latin1");

/** Berth's own folder in a checkout: its package manager, caches and notes. */
export const berthFolder = ".git/berth";

export const raw = (text: string): RawPath => Buffer.from(text).toString("latin1");

export interface RunOptions {
  input?: string;
  /** Makes a warning a failure too. */
  isStrict?: boolean;
  env?: Record<string, string>;
}

/** Runs a program and returns what it printed. */
export function run(program: string, args: string[], options: RunOptions = {}): string {
  const { input = "", isStrict, env } = options;
  const { status, stdout, stderr, error } = spawnSync(program, args, {
    input: bytes(input),
    encoding: "latin1",
    maxBuffer: Number.POSITIVE_INFINITY,
    env: { ...process.env, GIT_CONFIG_GLOBAL: "/dev/null", GIT_NO_REPLACE_OBJECTS: "1", ...env },
  });
  if (status !== 0 || (isStrict && stderr !== "")) {
    throw new Error(`${program} failed: ${error?.message ?? stderr}`);
  }
  return stdout;
}

/** Whatever the thread configured, git must look at this folder and report every change. */
const plainGit = [
  ...["--git-dir=.git", "--work-tree=."],
  ...["core.fsmonitor=false", "core.untrackedCache=false", "core.fileMode=true"]
    .concat("core.hooksPath=/dev/null", "core.ignoreCase=false", "core.ignoreStat=false")
    .concat("core.splitIndex=false", "submodule.recurse=false")
    .flatMap((setting) => ["-c", setting]),
];

/** Runs git in the checkout at `folder`: `.` or a submodule. */
export function gitIn(folder: string, args: string[], options?: RunOptions): string {
  return run("git", ["-C", folder, ...plainGit, ...args], options);
}

export function git(args: string[], input = ""): string {
  return gitIn(".", args, { input });
}

export const isWithin = (path: string, folder: string): boolean =>
  `${path}/`.startsWith(`${folder}/`);

export function records(output: string): string[] {
  return output.split("\0").slice(0, -1);
}

/** What is at a path. Something behind a symlinked folder is not at that path. */
export function entryAt(path: RawPath): Stats | undefined {
  const parent = `${process.cwd()}/${path}`.replace(/\/[^/]*$/, "");
  if (!existsSync(bytes(parent))) return undefined;
  if (realpathSync.native(bytes(parent), "latin1") !== parent) return undefined;
  if (!lstatSync(bytes(parent)).isDirectory()) return undefined;
  return lstatSync(bytes(path), { throwIfNoEntry: false });
}

export function childrenOf(folder: RawPath): RawPath[] {
  const names = readdirSync(bytes(folder), "latin1");
  return folder === "." ? names : names.map((name) => `${folder}/${name}`);
}

/** Everything but folders at or under a path. Links are not followed. */
export function filesAt(path: RawPath): RawPath[] {
  const entry = lstatSync(bytes(path), { throwIfNoEntry: false });
  if (!entry) return [];
  return entry.isDirectory() ? childrenOf(path).flatMap(filesAt) : [path];
}
