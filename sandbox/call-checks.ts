import { BerthError } from "../actors/error.ts";
import type { Command } from "./contract.ts";
import type { Launch } from "./guest/wire.ts";

/** Four times the longest command of the API, in four-byte characters. */
const maxLaunchBytes = 1024 * 1024;

/** The longest that a timer can wait. */
const maxTimeoutMs = 2 ** 31 - 1;

const maxPathBytes = 4095;

/** Refuses what bash could not be given, before the command's id is used up. */
export function checkCommand({ command, timeoutMs, env = {} }: Command): Omit<Launch, "bounds"> {
  const refuse = (problem: string): BerthError => new BerthError("bad-command", problem);
  const badName = Object.keys(env).find((name) => !/^[A-Za-z_]\w*$/.test(name));
  if (badName !== undefined) {
    throw refuse(`${JSON.stringify(badName)} is no variable name. Use letters, digits and "_".`);
  }
  const text = [command, ...Object.entries(env).flat()].join(" ");
  if (text.includes("\0")) throw refuse("Bash cannot hold a NUL character. Send it in a file.");
  if (Buffer.byteLength(text) > maxLaunchBytes) {
    throw refuse("The command and its environment exceed 1 MiB. Send the bulk in a file.");
  }
  if (!(timeoutMs > 0)) throw refuse("The time limit must be above zero.");
  return { command, env, timeoutMs: Math.min(timeoutMs, maxTimeoutMs) };
}

export function checkPath(path: string): string {
  if (path.includes("\0") || Buffer.byteLength(path) > maxPathBytes) {
    throw new BerthError(
      "file-refused",
      `A path has no NUL character and at most ${maxPathBytes} bytes.`,
    );
  }
  return path;
}
