import { readdirSync, rmSync, statSync, writeFileSync } from "node:fs";
import { basename, join } from "node:path";
import { expect, test } from "vitest";
import { makeRepository } from "../support/repository.ts";
import { useBerth } from "../support/use-berth.ts";

const berth = await useBerth();
const files = {
  ".gitignore": "/node_modules\ndist/\n.env*\n",
  "a.txt": "a\n",
  "b.txt": "b\n",
  "generated.txt": "as committed\n",
  "vendor/node_modules/m.js": "vendored\n",
  "src/one.txt": "1\n",
  "src/deep/two.txt": "2\n",
};
const commands = {
  install: "mkdir -p node_modules/dep && echo dep > node_modules/dep/index.js",
  build: "mkdir -p dist; echo built | tee dist/out generated.txt unignored.txt .env.defaults",
};
const resource = await berth.onboard(makeRepository(files).path, { commands });

/** All that a thread could miss: each file with its type, mode and content, and git's view. */
const everything = `
  export LC_ALL=C
  listed() { find . -path ./.git -prune -o "$@"; }
  listed ! -type d -printf '%p %y %m %l\\n' | sort | cat -v
  listed -type f -exec sha256sum {} + | sort | cat -v
  for view in status 'diff --cached' for-each-ref remote 'stash list -p' 'log --all --format=%H' fsck; do
    git $view 2>/dev/null | grep -v dangling || true
  done`;

const work = {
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

test.each(Object.entries(work))("restore brings back %s", async (_, script) => {
  const thread = await berth.attached(resource);
  await thread.sh(script);
  const before = await thread.sh(everything);
  const { released, salvaged } = await thread.detach();
  expect({ released, salvaged }).toEqual({ released: true, salvaged: expect.any(String) });
  await expect(thread.exec("true")).rejects.toMatchObject({ details: { needs: "attach" } });

  await thread.attach({ restore: salvaged });
  expect(await thread.sh(everything)).toBe(before);
});

test.each([
  ["a deleted .git", "rm -rf .git; mkdir kept; echo mine > kept/f"],
  ["a folder that git may not read", "mkdir kept; echo mine > kept/f; chmod 000 kept/f kept"],
])("restore brings back the files beside %s", async (_, script) => {
  const thread = await berth.attached(resource);
  await thread.sh(script);
  await thread.attach({ restore: (await thread.detach()).salvaged });
  expect(await thread.sh("cat kept/f a.txt; git rev-list --count HEAD")).toBe("mine\na\n1");
});

test("restore brings back an autostash, which no ref reaches", async () => {
  const thread = await berth.attached(resource);
  await thread.sh(`
    git checkout -qb side; echo side > a.txt; git commit -qm Side a.txt; git checkout -q main
    echo main > a.txt; git commit -qm Main a.txt; echo mine > b.txt; ! git rebase --autostash side`);
  await thread.attach({ restore: (await thread.detach()).salvaged });
  expect(await thread.sh("git rebase --abort >&2; cat b.txt")).toBe("mine");
});

test("work on a commit whose install fails still comes back, and every salvage is listed", async () => {
  const repo = makeRepository({ "package.json": "{}", "install.sh": "true" });
  const other = await berth.onboard(repo.path, { commands: { install: "bash install.sh" } });
  const thread = await berth.attached(other);
  const sha = repo.commit({ "package.json": "{ }", "install.sh": "echo broken >&2; exit 1" });
  await expect(thread.attach({ sha })).rejects.toMatchObject({ code: "install-failed" });
  await thread.write("note", "mine");
  const first = (await thread.detach()).salvaged;

  const installError = expect.stringContaining("broken");
  expect(await thread.attach({ restore: first })).toMatchObject({
    sha,
    installError,
    built: false,
  });
  expect(await thread.sh("cat note")).toBe("mine");
  const second = (await thread.detach()).salvaged;
  await berth.client.offboard({ resource: other });
  const { stdout } = await berth.cli("salvage", "list", other);
  expect(stdout).toMatch(new RegExp(`${second} +${thread.threadKey} +main +1 +0 .*\n${first}`));
});

test("an edit that keeps a file's size and time is saved", async () => {
  const thread = await berth.attached(resource);
  await thread.sh("cp -p a.txt /tmp/old; echo z > a.txt; touch -r /tmp/old a.txt");
  await thread.attach({ restore: (await thread.detach()).salvaged });
  expect(await thread.sh("cat a.txt")).toBe("z");
});

test("detach counts what was left behind", async () => {
  const thread = await berth.attached(resource);
  await thread.sh("git commit -q --allow-empty -m One; echo x | tee a.txt new.txt .env");
  expect((await thread.detach()).leftBehind).toEqual({ uncommittedChanges: 2, unpushedCommits: 1 });
});

test("dependencies and build output are not work", async () => {
  const thread = await berth.attached(resource);
  await thread.sh(`${commands.build}; echo new | tee dist/more node_modules/more; git status`);
  expect(await thread.detach()).toEqual({ released: true });

  await thread.attach();
  await thread.sh("echo x > a.txt; head -c 5M /dev/urandom | tee dist/big > node_modules/big");
  const { salvaged } = await thread.detach();
  const archive = join(berth.data, "archives", `test+${basename(resource)}`, `${salvaged}.tar.gz`);
  expect(statSync(archive).size).toBeLessThan(100_000);
});

test("a background process's writes up to the detach are saved", async () => {
  const thread = await berth.attached(resource);
  await thread.sh("(while :; do echo tick >> log; sleep 0.01; done) >/dev/null 2>&1 & sleep 0.2");
  const seen = Number(await thread.sh("wc -l < log"));
  await thread.attach({ restore: (await thread.detach()).salvaged });
  expect(Number(await thread.sh("wc -l < log"))).toBeGreaterThanOrEqual(seen);
});

test("a write that races a detach is either refused or saved", async () => {
  const thread = await berth.attached(resource);
  await thread.write("race/first", "x");
  const written = ["first"];
  const writing = (async () => {
    for (let n = 0; n < 2000; n++) {
      await thread.write(`race/${n}`, "x");
      written.push(String(n));
    }
  })().catch(() => {});
  const { salvaged } = await thread.detach({ force: true });
  await writing;
  await thread.attach({ restore: salvaged });
  expect((await thread.sh("ls race")).split("\n")).toEqual(expect.arrayContaining(written));
});

test("if the work cannot be saved, the workspace and its repository stay", async () => {
  const other = await berth.onboard(makeRepository().path);
  const thread = await berth.attached(other);
  await thread.write("note", "mine");
  const obstacle = join(berth.data, "archives", `test+${basename(other)}`);
  writeFileSync(obstacle, "");

  const reason = expect.stringMatching(/^salvage-failed/);
  expect(await thread.detach({ force: true })).toEqual({ released: false, reason });
  await expect(thread.attach({ runId: "next" })).rejects.toMatchObject({ code: "salvage-failed" });
  await expect(berth.client.offboard({ resource: other })).rejects.toThrow(thread.threadKey);
  expect(await berth.client.status({ resource: other })).toMatchObject({ state: "warm" });
  expect(await thread.sh("cat note")).toBe("mine");

  rmSync(obstacle);
  expect(await thread.detach()).toMatchObject({ released: true, salvaged: expect.any(String) });
});

test("salvage outlives an offboard, and a rewrite of the repository's history", async () => {
  const repo = makeRepository(files);
  repo.commitOn("feature", { "feature.txt": "f\n" });
  const other = await berth.onboard(repo.path, { commands });
  const thread = berth.thread(other);
  await thread.attach({ refHint: "feature" });
  await thread.sh("git commit -q --allow-empty -m Mine; echo mine >> a.txt");
  const view =
    "git log --format='%H %s'; git branch; cat a.txt feature.txt; git fsck --no-dangling";
  const before = await thread.sh(view);

  const { removed } = await berth.client.offboard({ resource: other });
  expect(readdirSync(join(berth.data, "mirrors"))).not.toContain(`test+${basename(other)}`);
  await berth.onboard(makeRepository({ unrelated: "history" }).path, { resource: other });
  await thread.attach({ restore: removed.find(({ kind }) => kind === "workspace")?.salvaged });
  expect(await thread.sh(view)).toBe(before);
});
