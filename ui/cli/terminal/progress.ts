import { styleText } from "node:util";
import { note, oneLine } from "./output.ts";

/** Shows long work on stderr, one step at a time. */
export interface Progress {
  /** Starts a step, and counts the one before it as done. */
  step(name: string, detail?: string): void;
  output(text: string): void;
  /** Ends the display. Without an outcome, the last step leaves no trace. */
  end(outcome?: Outcome): void;
}

type Outcome = "done" | "failed";

const frameMs = 80;
const spinner = "⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏";
const tailLines = 6;
const tailCharacters = 4096;
/** Quicker work needs no word. A log is told later than a person, since its lines stay. */
const patienceMs = { terminal: 300, log: 3000 };

const { stderr } = process;
const isTerminal = stderr.isTTY && process.env.TERM !== "dumb";

export function startProgress(): Progress {
  return isTerminal ? liveProgress() : plainProgress();
}

/** Waits for `work`, and says what it is if it takes a while. */
export async function whileWaiting<Result>(name: string, work: Promise<Result>): Promise<Result> {
  const progress = startProgress();
  const timer = setTimeout(() => progress.step(name), patienceMs[isTerminal ? "terminal" : "log"]);
  try {
    return await work;
  } finally {
    clearTimeout(timer);
    progress.end();
  }
}

export function elapsedSince(startMs: number): string {
  return `${((performance.now() - startMs) / 1000).toFixed(1)} s`;
}

/** A line as a terminal would leave it: a meter that redraws itself shows only its last state. */
function lastDrawn(line: string): string {
  return line.split("\r").findLast(Boolean) ?? "";
}

function plainProgress(): Progress {
  let unfinished = "";
  const finishLine = () => {
    if (unfinished) note(lastDrawn(unfinished));
    unfinished = "";
  };
  return {
    step(name, detail) {
      finishLine();
      note(`==> ${name}${detail ? `: ${detail}` : ""}`);
    },
    output(text) {
      const lines = (unfinished + text).split("\n");
      unfinished = lines.pop() ?? "";
      if (lines.length > 0) note(lines.map(lastDrawn).join("\n"));
      if (unfinished.length > tailCharacters) finishLine();
    },
    end: finishLine,
  };
}

/** Finished steps stay, one line each. Below them are the running one and the end of its output. */
function liveProgress(): Progress {
  let current: { name: string; detail: string; startMs: number } | undefined;
  let tail = "";
  let drawnLines = 0;

  const heading = (mark: string) =>
    current
      ? `${mark} ${current.name.padEnd(7)} ${elapsedSince(current.startMs).padStart(7)}  ${paint("dim", current.detail)}`
      : "";

  /**
   * With wrapping off, a line is one row at any width, so the rows to erase can be counted. What
   * does not fit overwrites the last column, which the closing space then blanks.
   */
  const draw = (lines: string[]) => {
    const erase = `\r${drawnLines ? `\x1b[${drawnLines}A` : ""}\x1b[J`;
    stderr.write(`${erase}\x1b[?7l${lines.map((line) => `${line} \n`).join("")}\x1b[?7h`);
    drawnLines = lines.length;
  };

  const drawFrame = () => {
    if (!current) return;
    const frame = spinner.charAt(Math.floor(performance.now() / frameMs) % spinner.length);
    const room = Math.max(1, Math.min(tailLines, (stderr.rows || Infinity) - 2));
    const lines = tail
      .split("\n")
      .map((line) => oneLine(lastDrawn(line)))
      .filter((line) => line.trim());
    const shown = lines.slice(-room).map((line) => paint("dim", `  ${line}`));
    draw([heading(paint("cyan", frame)), ...shown]);
  };

  const settle = (outcome?: Outcome) => {
    if (!current) return;
    const mark = outcome === "done" ? paint("green", "✓") : paint("red", "✗");
    draw(outcome ? [heading(mark)] : []);
    [current, tail, drawnLines] = [undefined, "", 0];
  };

  const timer = setInterval(drawFrame, frameMs);
  return {
    step(name, detail = "") {
      settle("done");
      current = { name, detail: oneLine(detail), startMs: performance.now() };
      drawFrame();
    },
    output(text) {
      tail = (tail + text).slice(-tailCharacters);
    },
    end(outcome) {
      clearInterval(timer);
      settle(outcome);
    },
  };
}

function paint(style: "dim" | "cyan" | "green" | "red", text: string): string {
  return stderr.hasColors() ? styleText(style, text, { validateStream: false }) : text;
}
