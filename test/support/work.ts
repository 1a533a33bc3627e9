/** A small project with an install and a build, and the kinds of work that a thread can do in it. */
export const files = {
  ".gitignore": "/node_modules\ndist/\n.env*\n",
  "a.txt": "a\n",
  "b.txt": "b\n",
  "generated.txt": "as committed\n",
  "vendor/node_modules/m.js": "vendored\n",
  "src/one.txt": "1\n",
  "src/deep/two.txt": "2\n",
};

export const commands = {
  install: "mkdir -p node_modules/dep && echo dep > node_modules/dep/index.js",
  build: "mkdir -p dist; echo built | tee dist/out generated.txt unignored.txt .env.defaults",
};

/** All that a thread could miss: each file with its type, mode and content, and git's view. */
export const everything = `
  export LC_ALL=C
  listed() { find . -path ./.git -prune -o "$@"; }
  listed ! -type d -printf '%p %y %m %l\\n' | sort | cat -v
  listed -type f -exec sha256sum {} + | sort | cat -v
  for view in status 'diff --cached' for-each-ref remote 'stash list -p' 'log --all --format=%H' fsck; do
    git $view 2>/dev/null | grep -v dangling || true
  done`;

export const work = {
  "edits, deletions and new files":
    "echo x >> a.txt; rm -r b.txt src/deep; mkdir -p n/m; echo n > n/m/f",
  "a file moved over one of its size": "mv b.txt a.txt; git status --short | grep 'M a.txt'",
  "a new branch alone": "git branch idea",
  "a remote alone": "git remote add upstream /elsewhere",
  "ignored files": "echo SECRET=1 > .env; chmod 600 .env",
  "edits to files that the build wrote":
    "echo mine | tee -a .env.defaults unignored.txt generated.txt",
  "modes and symlinks": "chmod +x a.txt; ln -s /etc/passwd link; rm -r src; ln -s dist src",
  "a file that became a folder, and the reverse":
    "rm -r a.txt src; mkdir a.txt; echo 1 | tee a.txt/f src",
  "odd names": `touch -- $'line\\nbreak' '-rf' '*' ' é ' $'latin\\xe9' 'back\\slash' berth-salvage.json`,
  "a staged change under an unstaged one": "echo 1 >> a.txt; git add a.txt; echo 2 >> a.txt",
  "commits on other branches, a tag and stashes": `
    git checkout -qb side; git rm -q b.txt; git commit -qm Side; git tag -am Tag mine; git checkout -q main
    for n in 1 2; do echo $n >> a.txt; git stash -q -- a.txt; done`,
  "a commit on a detached HEAD":
    "git checkout -q --detach; echo d > d; git add d; git commit -qm D",
  "a merge with a conflict": `
    git checkout -qb side; echo side > a.txt; git commit -qm Side a.txt; git checkout -q main
    echo main > a.txt; git commit -qm Main a.txt; ! git merge side`,
  "changes that git was told to overlook": `
    git update-index --assume-unchanged a.txt; git update-index --skip-worktree b.txt
    git config status.showUntrackedFiles no; echo hidden | tee a.txt b.txt new.txt`,
  "a repository inside": "git init -q inner; cd inner; echo i > i; git add i; git commit -qm Inner",
  "a broken .git":
    "echo mine > c.txt; rm b.txt; git add c.txt; git commit -qm Mine; echo x >> vendor/node_modules/m.js; echo junk > .git/HEAD",
};
