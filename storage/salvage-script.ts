import type { Archived } from "./salvage-archive.ts";

const quoted = (text: string): string => `'${text.replaceAll("'", "'\\''")}'`;

/** The `restore.sh` of an export. It needs a POSIX shell, git and tar. */
export function restoreScript({ id, ref, sha }: Archived): string {
  return String.raw`#!/bin/sh
# Makes a git checkout of salvaged work.   Usage: sh restore.sh [new folder]
#
# A sandbox wrote work.tar.gz. So it is unpacked into an empty folder, none of its links is
# followed, and the git configuration and hooks in it are set aside, since git would run them.
set -eu
id=${quoted(id)}
ref=${quoted(ref)}
sha=${quoted(sha)}
format=${sha.length === 64 ? "sha256" : "sha1"}

unset CDPATH GIT_DIR GIT_WORK_TREE GIT_INDEX_FILE
export LC_ALL=C GIT_LFS_SKIP_SMUDGE=1
here=$(cd "$(dirname "$0")" && pwd)
if [ $# -eq 0 ]; then set -- "$here/checkout"; fi
mkdir -- "$1"
cd -- "$1"
own=$(mktemp -d "$PWD.XXXXXX")
trap 'rm -rf "$own"' EXIT

# The history that the work builds on.
git init --quiet --template= --object-format="$format" "$own"
cp "$here"/history/pack-* "$own/.git/objects/pack/"
if [ -f "$here/history/shallow" ]; then cp "$here/history/shallow" "$own/.git/"; fi
base() { git --git-dir="$own/.git" --work-tree=. "$@"; }

# The files that differ from it. The first member lists them, with those that were deleted.
list=berth-salvage.json
tar -xzOf "$here/work.tar.gz" "$list" | head -n 1 > "$own/list"
tar -xzf "$here/work.tar.gz" --no-same-owner
tar -tzf "$here/work.tar.gz" > "$own/members"
grep -qxF "./$list" "$own/members" || rm "$list"
find . -name HEAD -exec sh -ec '
  for head; do
    folder=$(dirname "$head")
    if [ "$folder" = ./.git ] || [ -e "$folder/objects" ] || [ -e "$folder/commondir" ]; then
      aside=$(mktemp -d "$folder/salvaged.XXXXXX")
      for name in config config.worktree commondir hooks; do
        if [ -e "$folder/$name" ] || [ -L "$folder/$name" ]; then mv "$folder/$name" "$aside/"; fi
      done
    fi
  done' sh {} +
if [ -e .git ] || [ -L .git ]; then mv .git "$own/theirs"; fi

# The files that do not differ, unless the archive holds every file. Git reads JSON's quoting,
# but for its \u escapes.
if ! grep -q '"isWhole":true' "$own/list"; then
  octal=$(n=1; while [ $n -lt 32 ]; do printf 's/\\\\u%04x/\\\\%03o/g;' $n $n; n=$((n + 1)); done)
  strings() { sed -E 's/\\\\/\\134/g; s/\\"/\\042/g;'"$octal" | grep -o '"[^"]*"'; }
  plain() { printf %b "$(printf %s "$1" | sed 's/\\[0-7]/\\0&/g; s/\\0\\/\\0/g')"; }
  # A path may be a folder. Entered as a file first, it displaces all that is in it.
  tab=$(printf '\t')
  forget() { sed "h; s/^/100644 $sha$tab/p; g; s/^/0 $sha$tab/" | base update-index --index-info; }
  base read-tree "$sha"
  sed -E 's/^\{"paths":\[(.*)\],"isWhole".*/\1/' "$own/list" | strings |
    grep -Ev '["/]\.git["/]|/"$' | tee "$own/paths" | forget
  sed -nE 's/.*\],"isWhole".*,"moves":(.*)/\1/p' "$own/list" | strings | tr -d '"' |
    while IFS= read -r from && IFS= read -r to; do
      base read-tree --prefix="$(plain "$to/")" "$sha:$(plain "$from/")" || continue
      grep -F "\"$to/" "$own/paths" | forget
    done
  find . -name .git -prune -o ! -type d -print0 | base update-index --force-remove -z --stdin
  base checkout-index --all
fi

# Branches, stashes and the index, as the thread left them.
base read-tree "$sha"
base symbolic-ref HEAD "refs/heads/$ref"
if [ -d "$own/theirs" ] && [ ! -L "$own/theirs" ] && [ -f "$own/theirs/HEAD" ]; then
  cp -RPf "$own/theirs/." "$own/.git/"
else
  base update-ref "refs/heads/$ref" "$sha"
  if [ -e "$own/theirs" ] || [ -L "$own/theirs" ]; then mv "$own/theirs" "$own/.git/salvaged"; fi
fi
mv "$own/.git" .git
echo "The work $id is in $PWD. Its git configuration and hooks are in .git/salvaged*."
`;
}
