import type { Recipe } from "../../machines/repository.ts";

/**
 * Puts a package manager on the sandbox's PATH. It and its store live in `.git/berth`: that is part
 * of the snapshot, unlike the home folder, and neither `git status` nor `git clean` looks there.
 */
const fetchTool = `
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

const ignore = `
  mkdir -p .git/info
  while read -r pattern; do
    grep -qsxF -e "$pattern" .git/info/exclude || echo "$pattern" >> .git/info/exclude
  done <<< "$PATTERNS"
`;

interface Preparation {
  what: string;
  script: string;
  env: Record<string, string>;
}

/** The bash that runs in a checkout before its install command. */
export function prepareInstall({ tool, ignored = [] }: Recipe): Preparation[] {
  const steps: Preparation[] = [];
  if (ignored.length > 0) {
    const env = { PATTERNS: ignored.join("\n") };
    steps.push({ what: "ignoring its output", script: ignore, env });
  }
  if (tool) {
    const env = { NAME: tool.name, PACKAGE: tool.package };
    steps.push({ what: `fetching ${tool.package}`, script: fetchTool, env });
  }
  return steps;
}
