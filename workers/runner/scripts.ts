import { noteGitAsLeft, switchBranch } from "./in-guest/git-as-left.ts";
import { placedNotes } from "./in-guest/placed.ts";

// Bash that runs in a sandbox. Values arrive in the environment, never in the text.

export const init = `
  set -e
  git init --quiet --template= --object-format="$FORMAT"
  git remote add origin "$URL"
  mkdir -p .git/info .git/hooks .git/berth/bin
  echo node_modules/ > .git/info/exclude
`;

/** The branch may have another name now, and the repository another URL. */
export const forgetRefs = `
  set -e
  head=$(git rev-parse HEAD)
  echo "$head" > .git/HEAD
  rm -rf .git/refs/*/*
  git config remote.origin.url "$URL"
`;

export const notPlain = "not-plain";

/** For a commit without submodules or LFS files. It does nothing if the checkout has some. */
export const switchPlain = `
  if [ -e ${placedNotes} ]; then echo ${notPlain}; exit; fi
  ${switchBranch}
  ${noteGitAsLeft}
`;
