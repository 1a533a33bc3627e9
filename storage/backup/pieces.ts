import { existsSync, readdirSync } from "node:fs";
import { join, relative } from "node:path";
import { pipeline } from "node:stream/promises";
import { setTimeout as sleep } from "node:timers/promises";
import { createGzip } from "node:zlib";
import { toFailure } from "../../actors/error.ts";
import { dataLayout } from "../data-layout.ts";
import type { Draft } from "./file.ts";
import { runTool, startTool, type ToolOptions, tar } from "./tools.ts";

/** A tree that goes into a backup as one gzipped tar. */
export interface Piece {
  path: string;
  /** Patterns below `path`. */
  without?: string[];
  /** The parts of `path` that must stand still while it is read. */
  watched?: string[];
}

/** Why a piece's copy may differ from every state that the piece was in. */
export type Flaw = "changing" | "too-deep";

const maxReadings = 3;
const rereadDelayMs = 100;
/** The kernel stamps files with a clock that lags by up to a tick. */
const clockTickMs = 10;
/** Tar would pack a path that is longer than PATH_MAX, and then fail to unpack the backup. */
const tooDeep = `${"?".repeat(4000)}*`;

/** What a backup holds beside the database. Whatever refers to something comes before it. */
export function* piecesOf(data: string, layers: string[]): Iterable<Piece> {
  const { archives, mirrors, snapshots, builds } = dataLayout(data);
  const entries = (folder: string): string[] =>
    existsSync(folder) ? readdirSync(folder).map((name) => relative(data, join(folder, name))) : [];
  // Without its journal, a command's outcome is unknown, so none is believed over a torn copy.
  const without = ["journal", "work"];
  for (const layer of layers) {
    yield { path: relative(data, layer), without, watched: ["upper", "home"] };
  }
  for (const path of entries(builds)) yield { path, without };
  for (const path of entries(archives)) {
    yield { path, without: ["history.git", "*.partial"] };
    yield* gitPieces(join(path, "history.git"));
  }
  for (const path of entries(mirrors)) yield* gitPieces(path);
  for (const path of entries(snapshots)) yield { path };
}

function gitPieces(path: string): Piece[] {
  return [
    { path, without: ["objects", "*.lock"], watched: ["."] },
    { path: join(path, "objects"), without: ["*.lock"], watched: ["."] },
  ];
}

/** Appends a piece, and reads it again if it changed meanwhile. */
export async function appendPiece(
  draft: Draft,
  piece: Piece,
  options: ToolOptions,
): Promise<Flaw | undefined> {
  for (let reading = 1; existsSync(join(options.cwd, piece.path)); reading++) {
    const takeBack = draft.mark();
    const since = Date.now() - clockTickMs;
    try {
      await pack(draft, piece, options);
      const flaw = await findFlaw(piece, since, options);
      if (flaw !== "changing" || reading === maxReadings) return flaw;
    } catch (error) {
      // Tar fails if a file becomes a folder under it, or the reverse.
      if (toFailure(error).code !== "tool-failed" || reading === maxReadings) throw error;
    }
    await takeBack();
    await sleep(rereadDelayMs, undefined, { signal: options.signal });
  }
  return undefined;
}

async function pack(draft: Draft, piece: Piece, options: ToolOptions): Promise<void> {
  const { path, without = [] } = piece;
  const excluded = [tooDeep, ...without.map((pattern) => `${path}/${pattern}`)];
  const flags = ["--create", "--format=posix", "--sparse", "--blocking-factor=128", "--anchored"];
  const command = [...tar, ...flags, ...excluded.map((pattern) => `--exclude=${pattern}`), path];
  // Tar exits with 1 when a file changed under it.
  const { child, ended } = startTool(command, { ...options, tolerated: 1 });
  const gzip = createGzip({ level: 1, chunkSize: 256 * 1024 });
  const write = async (): Promise<void> => {
    for await (const chunk of gzip) await draft.append(chunk);
  };
  // All must end before anything is taken back. A failed write fails the others, so it comes first.
  for (const outcome of await Promise.allSettled([write(), ended, pipeline(child.stdout, gzip)])) {
    if (outcome.status === "rejected") throw outcome.reason;
  }
}

async function findFlaw(
  { path, watched }: Piece,
  since: number,
  options: ToolOptions,
): Promise<Flaw | undefined> {
  if (!watched) return undefined;
  const found = await runTool(
    [
      ...["find", ...watched.map((part) => join(path, part))],
      ...["-newerct", `@${since / 1000}`, "-printf", "c", "-quit"],
      ...["-o", "-path", tooDeep, "-printf", "d", "-prune"],
    ],
    { ...options, tolerated: 1 },
  );
  if (found.includes("c")) return "changing";
  return found ? "too-deep" : undefined;
}
