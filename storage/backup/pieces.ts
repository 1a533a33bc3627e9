import { existsSync, readdirSync } from "node:fs";
import { join, relative } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { toFailure } from "../../actors/error.ts";
import { dataLayout } from "../data-layout.ts";
import type { Draft } from "./file.ts";
import { pack, tooDeep } from "./tar.ts";
import { runTool, type ToolOptions } from "./tools.ts";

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

/** What a backup holds beside the database. Whatever refers to something comes before it. */
export function* piecesOf(data: string, layers: string[]): Iterable<Piece> {
  const { archives, mirrors, snapshots } = dataLayout(data);
  const entries = (folder: string): string[] =>
    existsSync(folder) ? readdirSync(folder).map((name) => relative(data, join(folder, name))) : [];
  // Without its journal, a command's outcome is unknown, so none is believed over a torn copy.
  const without = ["journal", "work"];
  for (const layer of layers) {
    yield { path: relative(data, layer), without, watched: ["upper", "home"] };
  }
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
      // Tar exits with 1 when a file changed under it.
      await pack(piece.path, piece.without ?? [], { ...options, tolerated: 1 }, async (chunks) => {
        for await (const chunk of chunks) await draft.append(chunk);
      });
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
