import { noteGitAsLeft } from "./in-guest/git-as-left.ts";

// Bash that runs in a sandbox. Values arrive in the environment, never in the text.

export const init = `
  set -e
  git init --quiet --template= --object-format="$FORMAT"
  git remote add origin "$URL"
  mkdir -p .git/info .git/hooks .git/berth/bin
  echo node_modules/ > .git/info/exclude
`;

/** The branch may have another name now, and its old commits may be in nobody's history. */
export const forgetRefs = `
  set -e
  head=$(git rev-parse HEAD)
  echo "$head" > .git/HEAD
  rm -rf .git/refs/*/* .git/logs
  git config remote.origin.url "$URL"
`;

/** At the same commit only the branch changes, so that what the build did to tracked files stays. */
export const switchBranch = `
  set -e
  force=--force
  if [ "$(git rev-parse --quiet --verify HEAD)" = "$SHA" ]; then force=; fi
  git update-ref "refs/remotes/origin/$REF" "$SHA"
  git -c core.hooksPath=/dev/null checkout --quiet $force -B "$REF" --track "refs/remotes/origin/$REF"
  ${noteGitAsLeft}
`;
