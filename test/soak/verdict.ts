import type { Disk, Things } from "./census.ts";

export interface Census {
  things: Things;
  disk: Disk;
}

export interface Line {
  what: string;
  before: number;
  after: number;
  /** How much more it may be afterwards. */
  allowed: number;
  /** What is new. */
  surplus?: string[];
}

/** A commit's objects, with the pack and index that carry them. A snapshot is over 100 times that. */
const perCommit = { bytes: 8192, entries: 8 };

/** A pid or a count that has gained a digit, and a spare's start-up notes. */
const noiseBytes = 4096;

/** The folders that hold the repository's history, which the run's commits lengthen. */
const historyFolders = ["mirrors", "snapshots", "snapshot-archives"];

/** 30 traces, of a few short steps each. */
const traceBytes = 128 * 1024;

/** All but the database, whose growth is the event log's and is checked row by row. */
export function compare(before: Census, after: Census, commits: number): Line[] {
  const lines: Line[] = Object.keys(before.things).map((what) => {
    const [earlier, later] = [before.things[what], after.things[what]];
    const surplus = [...later];
    for (const one of earlier) if (surplus.includes(one)) surplus.splice(surplus.indexOf(one), 1);
    return { what, before: earlier.length, after: later.length, allowed: 0, surplus };
  });
  for (const name of Object.keys({ ...before.disk, ...after.disk }).sort()) {
    if (name === "berth.db") continue;
    const grown = historyFolders.includes(name) ? commits : 0;
    const allowance = {
      entries: grown * perCommit.entries,
      bytes: grown * perCommit.bytes + (name === "traces" ? traceBytes : noiseBytes),
    };
    for (const [unit, allowed] of Object.entries(allowance)) {
      const [was, is] = [before, after].map(({ disk }) => disk[name]?.[unit] ?? 0);
      lines.push({ what: `${name}: ${unit}`, before: was, after: is, allowed });
    }
  }
  return lines;
}

export const isLeak = ({ before, after, allowed }: Line) => after > before + allowed;

export function describe(lines: Line[]) {
  const row = (what: string, ...cells: unknown[]) =>
    what.padEnd(30) + cells.map((cell) => String(cell).padStart(11)).join("");
  const rows = lines.map((line) => {
    const text = row(line.what, line.before, line.after, line.allowed || "");
    if (!isLeak(line)) return text.trimEnd();
    return [`${text}  LEAK`, ...(line.surplus ?? []).slice(0, 10)].join("\n    ");
  });
  return [row("", "before", "after", "may grow"), ...rows].join("\n");
}
