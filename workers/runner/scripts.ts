import { noteGitAsLeft } from "./in-guest/git-as-left.ts";

// Bash that runs in a sandbox. Values arrive in the environment, never in the text.

export const init = `
  set -e
  git init --quiet --template= --object-format="$FORMAT"
  git remote add origin "$URL"
  mkdir -p .git/info .git/hooks .git/berth/bin
  echo node_modules/ > .git/info/exclude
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

/**
 * Puts a package manager on the sandbox's PATH. It and its store live in `.git/berth`: that is part
 * of the snapshot, unlike the home folder, and neither `git status` nor `git clean` looks there.
 */
export const fetchTool = `
  set -e
  berth=/workspace/.git/berth
  home="$berth/tools/$NAME"
  if [ "$(cat "$home/version" 2>/dev/null)" = "$PACKAGE" ]; then exit; fi

  rm -rf "$home"
  mkdir -p "$home" "$berth/bin"
  cd "$home"
  echo '{ "private": true, "allowScripts": { "bun": true } }' > package.json
  npm install --no-audit --no-fund --loglevel=error "$PACKAGE"

  case "$NAME" in
    pnpm) store="npm_config_store_dir=$berth/store/pnpm pnpm_config_store_dir=$berth/store/pnpm" ;;
    yarn) store="YARN_GLOBAL_FOLDER=$berth/store/yarn" ;;
    bun) store="BUN_INSTALL_CACHE_DIR=$berth/store/bun" ;;
  esac
  for program in "$home"/node_modules/.bin/*; do
    wrapper="$berth/bin/$(basename "$program")"
    printf '#!/bin/sh\\n%s exec %s "$@"\\n' "$store" "$program" > "$wrapper"
    chmod +x "$wrapper"
  done
  echo "$PACKAGE" > version
`;
