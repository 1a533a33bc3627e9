import { guestPaths } from "./guest/layout.ts";

/**
 * The two bash scripts behind every command. Descriptor 3 is a socket to the agent, 4 a file that
 * holds the next command, and 5 a pipe that the command may take as its stdin.
 *
 * Under gVisor, starting bash costs twice as much as forking it. So a resident bash runs a script
 * that has no `#!` line: bash then forks and resets itself to a new shell, with its own `$$`, and
 * loads nothing.
 */

const folder = `${guestPaths.code}/shell`;

/** Named and found as plain `bash`, which is what its error messages then start with. */
export const commandShellPath = `${folder}/bash`;

/** One line, so that the command's line numbers are its own. */
export const commandShell = [
  "PATH=$BERTH_PATH",
  // Opened anew, or an earlier command's O_NONBLOCK would still be set on them.
  "exec >/proc/self/fd/1 2>/proc/self/fd/2",
  "read -r -u 3 _ || exit",
  'IFS= read -r -d "" BERTH_COMMAND </proc/self/fd/4',
  'echo "started $$" >&3 || exit',
  "exec 3>&- 4>&-",
  `cd ${guestPaths.workspace}`,
  "SECONDS=0",
  'eval "unset BERTH_COMMAND BERTH_PATH OLDPWD; $BERTH_COMMAND"',
].join("; ");

export const residentShellPath = `${folder}/resident`;

/** It outlasts a command's `kill 0`, and keeps its own remarks, such as "Killed", to itself. */
export const residentShell = `
trap : HUP INT QUIT TERM USR1 USR2
exec 6>&2 2>/dev/null
cd ${folder}
SHLVL=0
while
  BERTH_PATH=$PATH PATH= bash 2>&6 6>&-
  echo "exited $?" >&3
  read -r -u 3 _
do :; done
`;
