import stringWidth from "string-width";
import { oneLine } from "./output.ts";

type Cell = string | number | null | undefined;

/** Aligned columns, one line per row whatever its cells hold. */
export function table(rows: Cell[][]): string {
  const texts = rows.map((row) => row.map((cell) => oneLine(String(cell ?? "-"))));
  const widths: number[] = [];
  for (const row of texts) {
    for (const [column, text] of row.entries()) {
      widths[column] = Math.max(widths[column] ?? 0, stringWidth(text));
    }
  }
  const padded = (text: string, column: number) =>
    text + " ".repeat((widths[column] ?? 0) - stringWidth(text));
  return texts.map((row) => row.map(padded).join("  ").trimEnd()).join("\n");
}

export function shortSha(sha: string | null | undefined): string | undefined {
  return sha?.slice(0, 10);
}
