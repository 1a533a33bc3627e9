import { BerthError } from "../actors/error.ts";
import type { Command } from "./contract.ts";
import type { Launch } from "./guest/command-wire.ts";

/** Four times the longest command of the API, in four-byte characters. */
const maxLaunchBytes = 1024 * 1024;

/** The longest that a timer can wait. */
const maxTimeoutMs = 2 ** 31 - 1;

const maxPathBytes = 4095;

/** Bash refuses to set these, or sets them itself. */
const bashVariables = new Set(
  `BASHOPTS BASHPID BASH_ARGC BASH_ARGV BASH_COMMAND BASH_LINENO BASH_SOURCE BASH_VERSINFO DIRSTACK
  EPOCHREALTIME EPOCHSECONDS EUID FUNCNAME GROUPS HISTCMD LINENO PIPESTATUS PPID RANDOM SECONDS
  SHELLOPTS SRANDOM UID _`.split(/\s+/),
);

/** Refuses what bash could not be given, before the command's id is used up. */
export function checkCommand(given: Command): Omit<Launch, "bounds"> {
  const { command, timeoutMs, env = {}, stdin, terminal, isBackground, name } = given;
  const refuse = (problem: string): BerthError => new BerthError("bad-command", problem);
  const badName = Object.keys(env).find((name) => !/^[A-Za-z_]\w*$/.test(name));
  if (badName !== undefined) {
    throw refuse(`${JSON.stringify(badName)} is no variable name. Use letters, digits and "_".`);
  }
  const takenName = Object.keys(env).find((name) => bashVariables.has(name));
  if (takenName) throw refuse(`Bash keeps the variable ${takenName} for itself. Use another name.`);
  const text = [command, ...Object.entries(env).flat()].join(" ");
  if (text.includes("\0")) throw refuse("Bash cannot hold a NUL character. Send it in a file.");
  if (Buffer.byteLength(text) > maxLaunchBytes) {
    throw refuse("The command and its environment exceed 1 MiB. Send the bulk in a file.");
  }
  if (timeoutMs !== undefined && !(timeoutMs > 0)) {
    throw refuse("The time limit must be above zero.");
  }
  const limit = timeoutMs && Math.min(timeoutMs, maxTimeoutMs);
  return { command, env, timeoutMs: limit, stdin, terminal, isBackground, name };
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
