import { lchownSync, lstatSync, mkdirSync, readdirSync, renameSync, type Stats } from "node:fs";
import { dirname } from "node:path";
import { ownMode, runTool } from "../backup/tools.ts";

/*
 * What the host does in a folder that a guest has written, once no guest can write it any more.
 * Paths are the guest's word, one byte to a character, and no link is ever followed.
 */

const within = (tree: string, path: string): Buffer =>
  Buffer.concat([Buffer.from(`${tree}/`), Buffer.from(path, "latin1")]);

const parentsOf = (path: string): string[] =>
  [...path.matchAll(/\//g)].map(({ index }) => path.slice(0, index));

const listOf = (paths: string[]): Buffer =>
  Buffer.from(paths.map((path) => `./${path}\0`).join(""), "latin1");

/** What is at a path, unless the way there leaves the tree or passes anything but folders. */
export function entryAt(tree: string, path: string): Stats | undefined {
  if (path.split("/").some((part) => ["", ".", ".."].includes(part))) return undefined;
  try {
    const isReal = parentsOf(path).every((parent) => lstatSync(within(tree, parent)).isDirectory());
    return isReal ? lstatSync(within(tree, path)) : undefined;
  } catch {
    return undefined;
  }
}

/** Makes a folder, and the folders below it that lead to `paths`, for the owner of `model`. */
export function makeFolders(tree: string, paths: string[], model: string): void {
  const { uid, gid } = lstatSync(model);
  mkdirSync(dirname(tree), { recursive: true, mode: 0o700 });
  for (const folder of new Set(["", ...paths.flatMap(parentsOf)])) {
    mkdirSync(within(tree, folder), { mode: 0o755 });
    lchownSync(within(tree, folder), uid, gid);
  }
}

/** Moves what `from` has at these paths into the new folder `to`, and answers which it had. */
export function moveEntries(from: string, to: string, paths: string[]): string[] {
  const found = outermost(paths.filter((path) => entryAt(from, path)));
  makeFolders(to, found, from);
  for (const path of found) renameSync(within(from, path), within(to, path));
  return found;
}

/**
 * Lets the trees below show through a folder. Overlayfs may mark a new folder as one that hides
 * them, so its entries move to another that the host makes.
 */
export function makeTransparent(tree: string, folder: string): void {
  if (!entryAt(tree, folder)?.isDirectory()) return;
  const [path, draft] = [within(tree, folder), `${tree}.folder`];
  makeFolders(draft, [], tree);
  for (const name of readdirSync(path, "latin1")) {
    renameSync(within(tree, `${folder}/${name}`), within(draft, name));
  }
  renameSync(draft, path);
}

export async function removeEntries(tree: string, paths: string[]): Promise<void> {
  const found = outermost(paths.filter((path) => entryAt(tree, path)));
  if (found.length === 0) return;
  await runTool(["xargs", "-0", "rm", "-rf"], { cwd: tree, mode: ownMode, input: listOf(found) });
}

/** Makes a new tree that hides these paths in the trees below it. */
export async function makeWhiteouts(tree: string, paths: string[], model: string): Promise<void> {
  const hidden = outermost(paths);
  makeFolders(tree, hidden, model);
  const command = ["xargs", "-0", "-I{}", "mknod", "{}", "c", "0", "0"];
  await runTool(command, { cwd: tree, input: listOf(hidden) });
}

function outermost(paths: string[]): string[] {
  const all = new Set(paths);
  return [...all].filter((path) => !parentsOf(path).some((parent) => all.has(parent)));
}

/** Up to this many files are flushed one by one, which waits for nobody else's writes. */
const fewFiles = 40;

/** Puts a tree's content on disk, and answers its size. */
export async function flushTree(tree: string): Promise<number> {
  const options = { cwd: tree, mode: ownMode };
  const kilobytes = (await runTool(["find", "-printf", "%k\n"], options)).split("\n");
  const eachFile = ["find", "-type", "f,d", "-exec", "sync", "{}", "+"];
  const flushAll = (): Promise<string> => runTool(["sync", "--file-system", "."], options);
  // A path may be too long to be named.
  await (kilobytes.length > fewFiles ? flushAll() : runTool(eachFile, options).catch(flushAll));
  return kilobytes.reduce((sum, size) => sum + Number(size), 0) * 1024;
}
