import { berthFolder, run } from "./checkout-files.ts";

// Refs, configuration and hooks are work too, if they are not as Berth left them.

const describeGit = "{ git for-each-ref; cat .git/HEAD .git/config; ls .git/hooks; }";
const notes = `${berthFolder}/git-as-left`;

/** Bash, so that an attach need not start Node for it. */
export const noteGitAsLeft = `${describeGit} > ${notes}`;

export function isGitAsLeft(): boolean {
  const compare = `[ "$(${describeGit})" = "$(cat ${notes})" ] && echo same; true`;
  return bash(compare) !== "";
}

export function bash(script: string): string {
  return run("bash", ["--norc", "-c", script]);
}
