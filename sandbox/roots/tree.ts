import { createHash, randomUUID } from "node:crypto";
import * as fs from "node:fs";
import { dirname, join } from "node:path";

export type Entry =
  | { content: string; isExecutable?: boolean }
  /** A host's file. The stamp stands for its content in the tree's name. */
  | { copy: string; stamp: string; isExecutable: boolean }
  | { link: string }
  /** A host's file or folder, mounted read-only. */
  | { bind: string }
  | "folder";

/** A sandbox's root, by path in the sandbox. No entry lies below a link or a bind. */
export type Tree = Record<string, Entry>;

/** Changes when a file is rewritten, and is the same for one package's file on every host. */
export function stampOf(path: string): string {
  const stats = fs.statSync(path, { throwIfNoEntry: false });
  return `${path} ${stats?.size} ${stats?.mtimeMs}`;
}

export function copyOf(path: string): Entry {
  return { copy: path, stamp: stampOf(path), isExecutable: (fs.statSync(path).mode & 0o111) > 0 };
}

export const script = (...lines: string[]): Entry => ({
  content: ["#!/bin/sh", ...lines, ""].join("\n"),
  isExecutable: true,
});

/** Sets the mode itself: the server's umask must not shut the commands' user out. */
export function makeOpenFolder(folder: string): void {
  if (fs.existsSync(folder)) return;
  makeOpenFolder(dirname(folder));
  fs.mkdirSync(folder);
  fs.chmodSync(folder, 0o755);
}

/** A tree is named for its content, so an upgrade changes nothing under a running sandbox. */
export function plant(tree: Tree, trees: string): string {
  const name = createHash("sha256").update(JSON.stringify(tree)).digest("hex").slice(0, 16);
  const target = join(trees, name);
  if (fs.existsSync(target)) return target;
  const draft = `${target}.${randomUUID()}`;
  for (const [path, entry] of Object.entries(tree)) write(join(draft, path), entry);
  fs.renameSync(draft, target);
  return target;
}

function write(path: string, entry: Entry): void {
  makeOpenFolder(dirname(path));
  if (entry === "folder") {
    makeOpenFolder(path);
  } else if ("bind" in entry) {
    write(path, fs.statSync(entry.bind).isDirectory() ? "folder" : { content: "" });
  } else if ("link" in entry) {
    fs.symlinkSync(entry.link, path);
  } else {
    if ("copy" in entry) fs.copyFileSync(entry.copy, path, fs.constants.COPYFILE_FICLONE);
    else fs.writeFileSync(path, entry.content);
    fs.chmodSync(path, entry.isExecutable ? 0o755 : 0o644);
  }
}

/** A file, a link or a whole folder, less what not everyone may read. It follows no link. */
export function copyTree(source: string, path: string): Tree {
  const stats = fs.lstatSync(source, { throwIfNoEntry: false });
  if (stats?.isSymbolicLink()) return { [path]: { link: fs.readlinkSync(source) } };
  if (!stats || !(stats.mode & 0o004)) return {};
  if (!stats.isDirectory()) return stats.isFile() ? { [path]: copyOf(source) } : {};
  const children = fs.readdirSync(source);
  return Object.assign(
    { [path]: "folder" },
    ...children.map((name) => copyTree(join(source, name), join(path, name))),
  );
}
