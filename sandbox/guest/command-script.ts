import type { Launch } from "./command-wire.ts";
import { guestPaths } from "./layout.ts";
import { overDiskSlackBytes } from "./wire.ts";

/** Forks fail this far past the process limit: the count includes the shells that wait. */
const forkMargin = 32;

export const takesInput = ({ stdin, terminal }: Launch): boolean => Boolean(stdin || terminal);

/** What a shell runs for a command. The set-up goes on the first line, which keeps line numbers. */
export function commandScript(launch: Launch): string {
  const { command, env, bounds, terminal, isBackground } = launch;
  const fileSize = bounds.isOverDisk ? ` -f ${overDiskSlackBytes / 1024}` : "";
  const setUp = [
    takesInput(launch) ? "exec <&5 5<&-" : "exec 5<&-",
    `ulimit -u ${bounds.processes + forkMargin}${fileSize}`,
  ];
  const variables = { ...(terminal && { TERM: "xterm-256color" }), ...env };
  const exports = Object.entries(variables).map(([name, text]) => `export ${name}=${quote(text)}`);
  if (!terminal && !isBackground) return [...setUp, ...exports, command].join("; ");

  // `bash -c` becomes its last program, so that a signal meets no shell that would die of it first.
  const start = terminal
    ? `exec ${guestPaths.terminal} ${terminal.rows} ${terminal.columns}`
    : "exec -a bash";
  return [...setUp, 'set "$SHELL"', ...exports, `${start} "$1" -c -- ${quote(command)}`].join("; ");
}

function quote(text: string): string {
  return `$'${text.replace(/['\\]/g, "\\$&").replaceAll("\n", "\\n")}'`;
}
