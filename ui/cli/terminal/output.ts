import { constants } from "node:os";
import { stripVTControlCharacters } from "node:util";

export interface OutputFlags {
  json?: boolean;
}

/** What a shell reports for a program that this signal ended. */
export function exitCodeFor(signal: NodeJS.Signals): number {
  return 128 + constants.signals[signal];
}

/** Text from a server or a repository, unable to move the cursor, retitle or reorder a terminal. */
export function harmless(text: string): string {
  return stripVTControlCharacters(text)
    .replace(/\r\n?/g, "\n")
    .replace(/(?![\n\t])[\p{Cc}\p{Bidi_Control}]/gu, "\uFFFD");
}

export function oneLine(text: string): string {
  return harmless(text).replace(/[\n\t]+/g, " ");
}

/** Prints a command's result on stdout: the answer itself under `--json`, else its description. */
export function report(flags: OutputFlags, answer: unknown, description: string): void {
  const text = flags.json ? JSON.stringify(answer) : harmless(description);
  if (text) process.stdout.write(`${text}\n`);
}

let noteLineEnd = "\n";

/** A terminal in raw mode does not return its cursor at a line feed. */
export function setNotesRaw(isRaw: boolean): void {
  noteLineEnd = isRaw ? "\r\n" : "\n";
}

/** Tells the user something on stderr, where it cannot spoil a result. */
export function note(text: string): void {
  process.stderr.write(`${harmless(text)}\n`.replaceAll("\n", noteLineEnd));
}
