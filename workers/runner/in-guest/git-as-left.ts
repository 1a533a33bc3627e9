import { readFileSync } from "node:fs";
import { berthFolder, entryAt, run } from "./checkout-files.ts";

// Refs, configuration and hooks are work too, if they are not as Berth left them.

/** With one fork, since each costs as much under gVisor as git's own work. */
const describeGit = `{
  for file in .git/HEAD .git/config; do mapfile lines < $file; printf %s "\${lines[@]}"; done
  printf '%s\\n' .git/hooks/*
  git for-each-ref
}`;
/** Its time is when Berth last knew the tracked files to hold no work. */
export const gitNotes = `${berthFolder}/git-as-left`;

/** Bash, so that an attach need not start Node for it. */
export const noteGitAsLeft = `${describeGit} > ${gitNotes}`;

/** The forge's branches do not count: a fetch is no work. */
export function isGitAsLeft(): boolean {
  const own = (description: string): string =>
    description.replace(/^.*\trefs\/remotes\/origin\/.*\n/gm, "");
  if (!entryAt(gitNotes)?.isFile()) return false;
  return own(bash(`${describeGit}; true`)) === own(readFileSync(gitNotes, "latin1"));
}

export function bash(script: string): string {
  return run("bash", ["--norc", "-c", script]);
}

/** At the same commit only the branch changes, so that what the build did to tracked files stays. */
export const switchBranch = `
  set -e
  force=--force
  if [ "$(git rev-parse --quiet --verify HEAD)" = "$SHA" ]; then force=; fi
  git update-ref "refs/remotes/origin/$REF" "$SHA"
  git -c core.hooksPath=/dev/null checkout --quiet $force -B "$REF" --track "refs/remotes/origin/$REF"
  # After a force-push the last commit would be in the reflog alone, and look like work.
  rm -rf .git/logs
`;
