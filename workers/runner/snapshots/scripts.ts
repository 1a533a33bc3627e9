import { noteGitAsLeft } from "../in-guest/git-as-left.ts";

// Bash that runs in a sandbox. Values arrive in the environment, never in the text.

/** What a set knows of itself. It is part of the set, and so is seen by every checkout on it. */
const notes = ".git/berth/installed";

/** What the install did to tracked files and to git's settings. Both are usually empty. */
export const sideEffectFiles = [`${notes}/patch`, `${notes}/config`];

export const rootsFile = `${notes}/roots`;

/** Package managers keep their downloads here. */
export const storeFolder = ".git/berth/store";

export const inputsFile = ".git/berth/inputs";

/** Checks out the listed files of a commit, and no others. */
export const placeInputs = `
  set -e
  git hash-object -w /dev/null > /dev/null
  git update-index -z --index-info < ${inputsFile}
  git checkout-index --all --index
`;

export const beforeInstall = `
  set -e
  git ls-files -z --modified | git update-index -z --assume-unchanged --stdin
  git config --local --list > .git/berth/config-before
`;

/** Lists what the install added, and notes what it did to tracked files and to git's settings. */
export const afterInstall = `
  set -e
  rm -rf ${notes} ${storeFolder}/npm/_logs
  mkdir -p ${notes} .git/hooks
  git diff --binary --no-color --no-ext-diff --no-textconv --submodule=diff > ${notes}/patch
  git config --local --list | { grep -vxFf .git/berth/config-before || true; } > ${notes}/config
  {
    git ls-files -z --others --directory
    if [ -e .gitmodules ]; then
      git submodule --quiet foreach --recursive '
        git ls-files -z --others --directory | xargs -0 -r -I{} printf "%s/%s\\0" "$displaypath" {}'
    fi
    find .git/berth -mindepth 1 -maxdepth 1 -type d -print0
    find .git/hooks -mindepth 1 -maxdepth 1 -print0
  } > ${rootsFile}
`;

/** Repeats those changes in a checkout on the set. Prints "hidden" if it covers part of the set. */
export const enterSet = `
  set -e
  while IFS= read -r -d "" root; do
    [ -e "$root" ] || [ -L "$root" ] || [[ "$root" = .git/* ]] || { echo hidden; exit; }
  done < ${rootsFile}
  if [ -s ${notes}/patch ] && grep -q '^diff --git' ${notes}/patch; then
    git apply --reverse --check ${notes}/patch 2> /dev/null || git apply ${notes}/patch
  fi
  while IFS== read -r key value; do
    git config --local --replace-all "$key" "$value"
  done < ${notes}/config
`;

/** Writes the listed files over what a set has there. A thread may have taken one out of the index. */
export const uncover = `git checkout-index --force --quiet --index -z --stdin < "$LIST" || true`;

/**
 * Moves a clean checkout of `FROM` on to `SHA`. Unlike `git checkout`, it looks at no file that
 * stays the same.
 */
export const stepForward = `
  set -e
  git read-tree -m -u "$FROM" "$SHA" 2> /dev/null || git read-tree --reset -u "$SHA"
  echo "$SHA" > ".git/refs/heads/$REF"
  echo "$SHA" > ".git/refs/remotes/origin/$REF"
`;

/** Reads what a refresh will read. It writes nothing. */
export const rehearsal = `
  git ls-files -- .gitignore
  git --no-optional-locks status --porcelain -- .gitignore
  git for-each-ref --count=1
`;

export const twinsFile = "/tmp/twins";

/** As `spreadTimes`, for the listed files, in a year that no base reaches. */
export const spreadTwins = `
  set -e
  perl -0ne 'chomp; utime 1e9 + $., 1e9 + $., $_' ${twinsFile}
  git --literal-pathspecs add --refresh --pathspec-from-file=${twinsFile} --pathspec-file-nul
`;

/**
 * Does what `recordBuilt` does, if the build made nothing but ignored folders: Node takes a fifth of
 * a second to start. Prints "done" if so.
 */
export const recordFolders = `
  set -e
  IFS=$'\\n' read -r -d "" -a paths <<< "$PATHS" || :
  IFS=$'\\n' read -r -d "" -a witnesses <<< "$WITNESSES" || :
  for path in "\${witnesses[@]}"; do [ -e "$path" ] || [ -L "$path" ] || exit 0; done
  rows=/dev/shm/berth-rows-$$
  git ls-files ':(glob)**/node_modules/**' >> $rows &
  [ -z "$PATHS" ] || git --literal-pathspecs --no-optional-locks status --porcelain \\
    --untracked-files=all --ignored=matching -- "\${paths[@]}" >> $rows || exit 0
  wait $! || exit 0
  folders=
  while read -r row; do
    if [[ "$row" =~ ^!!\\ ([A-Za-z0-9@._/-]+)/$ ]]; then folders+=",\\"\${BASH_REMATCH[1]}\\""
    elif [ -n "$row" ]; then exit 0; fi
  done < $rows
  echo "{\\"folders\\":[\${folders#,}],\\"files\\":[],\\"vendored\\":[]}" > .git/berth/built.json
  ${noteGitAsLeft}
  echo done
`;
