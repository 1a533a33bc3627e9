import { chmodSync, lstatSync, opendirSync, rmdirSync, type Stats, unlinkSync } from "node:fs";
import { dirname } from "node:path";
import { onDisk, type RawPath } from "./names.ts";
import { codeOf, refusal } from "./refusal.ts";

/** The most names of one folder that are sorted at once. A larger folder is read more than once. */
const batchNames = 100_000;

const busyMs = 10;
let restAt = 0;

/**
 * File calls here are synchronous, since a trip to the thread pool costs more under gVisor than the
 * call does. Awaiting this between them lets the process do its other work.
 */
export function breathe(): Promise<void> | undefined {
  if (Date.now() < restAt) return undefined;
  return new Promise((resolve) =>
    setImmediate(() => {
      restAt = Date.now() + busyMs;
      resolve();
    }),
  );
}

/** Whether an error says that a file went away. Commands run on while their files are walked. */
export const isGone = (error: unknown): boolean => /^(ENOENT|ENOTDIR)$/.test(codeOf(error));

/** Follows no symlink at the path's end. */
export function statsAt(path: RawPath): Stats | undefined {
  try {
    return lstatSync(onDisk(path), { throwIfNoEntry: false });
  } catch (error) {
    if (isGone(error)) return undefined;
    throw refusal(path, error);
  }
}

/** The path, or else the nearest of its parents that exists. */
export function nearestPresent(path: RawPath): RawPath {
  return statsAt(path) ? path : nearestPresent(dirname(path));
}

interface Child {
  name: RawPath;
  isFolder: boolean;
}

/** In the order of their names' bytes, from the name `first` on. */
export async function* childrenOf(folder: RawPath, first = ""): AsyncGenerator<Child, void> {
  for (let from: RawPath | undefined = first; from !== undefined; ) {
    const batch: Child[] = await readBatch(folder, from).catch((error): Child[] => {
      if (isGone(error)) return [];
      throw refusal(folder, error);
    });
    from = batch.splice(batchNames)[0]?.name;
    yield* batch;
  }
}

/** One more than a batch, if there are that many. */
async function readBatch(folder: RawPath, from: RawPath): Promise<Child[]> {
  const firstOf = (children: Child[]): Child[] =>
    children.sort((a, b) => (a.name < b.name ? -1 : 1)).slice(0, batchNames + 1);
  let batch: Child[] = [];
  const reader = opendirSync(onDisk(folder), {
    encoding: "buffer" as BufferEncoding,
    bufferSize: 256,
  });
  try {
    for (let entry = reader.readSync(); entry; entry = reader.readSync()) {
      const name = Buffer.from(entry.name).toString("latin1");
      if (name >= from) batch.push({ name, isFolder: entry.isDirectory() });
      if (batch.length > 2 * batchNames) batch = firstOf(batch);
      await breathe();
    }
  } finally {
    reader.closeSync();
  }
  return firstOf(batch);
}

export interface WalkOptions {
  depth?: number;
  isExcluded?(name: RawPath): boolean;
  /** The names of a path below the folder. The walk goes on from there. */
  after?: readonly RawPath[];
  /** Takes a folder that may not be read as empty. */
  isLenient?: boolean;
}

/** All that is below a folder, sorted. A folder comes before it is read. Follows no symlink. */
export async function* walk(
  folder: RawPath,
  options: WalkOptions = {},
): AsyncGenerator<{ path: RawPath; isFolder: boolean }, void> {
  const { depth = Number.POSITIVE_INFINITY, isExcluded, after = [], isLenient } = options;
  const [first, ...rest] = after;
  for await (const { name, isFolder } of childrenOf(folder, first)) {
    if (isExcluded?.(name)) continue;
    const path = `${folder}/${name}`;
    await breathe();
    if (name !== first) yield { path, isFolder };
    if (!isFolder || depth <= 1 || (isLenient && isClosed(path))) continue;
    yield* walk(path, { ...options, depth: depth - 1, after: name === first ? rest : [] });
  }
}

export function isClosed(folder: RawPath): boolean {
  return ((statsAt(folder)?.mode ?? 0) & 0o500) !== 0o500;
}

/** Also removes read-only folders, such as those of Go's module cache. */
export async function removeTree(folder: RawPath): Promise<void> {
  const mode = statsAt(folder)?.mode;
  if (mode === undefined) return;
  if (~mode & 0o700) chmodSync(onDisk(folder), mode | 0o700);
  for await (const { name, isFolder } of childrenOf(folder)) {
    const path = `${folder}/${name}`;
    try {
      if (isFolder) await removeTree(path);
      else unlinkSync(onDisk(path));
    } catch (error) {
      if (!isGone(error)) throw refusal(path, error);
    }
    await breathe();
  }
  rmdirSync(onDisk(folder));
}
