import { execFileSync } from "node:child_process";
import { readdirSync, rmSync, statSync, writeFileSync } from "node:fs";
import { basename, join } from "node:path";
import { expect, test } from "vitest";
import { makeRepository, scratch } from "../support/repository.ts";
import { makeNestedProject, pin } from "../support/submodules.ts";
import { useBerth } from "../support/use-berth.ts";
import { commands, everything, files, work } from "../support/work.ts";

// Each kind of work is tried alone in test/sources. Here they meet a real sandbox, many at once.

const berth = await useBerth({ env: { BERTH_SPARES: "0" } });
const inFolders = ["again/old", "again/sub/old", "gone/a", "from é/a", "from é/b", "from é/in/c"];
const repo = makeRepository({
  ...files,
  ...Object.fromEntries(inFolders.map((path) => [`t/${path}`, `${path}\n`])),
  "same.txt": "same\n",
  "mapped.txt": "old\n",
});
const resource = await berth.onboard(repo.path, { commands });
const folderIn = (kind: string, name = resource) =>
  join(berth.data, kind, `test+${basename(name)}`);

const [read, mmap] = process.arch === "arm64" ? [63, 222] : [0, 9];

async function roundTrip(thread, view: string) {
  const before = await thread.sh(view);
  const detached = await thread.detach();
  expect(detached).toMatchObject({ released: true, salvaged: expect.any(String) });
  await expect(thread.exec("true")).rejects.toMatchObject({ details: { needs: "attach" } });
  await thread.attach({ restore: detached.salvaged });
  expect(await thread.sh(view)).toBe(before);
  return detached;
}

test("dependencies and build output are not work, and detach counts what is", async () => {
  const thread = await berth.attached(resource);
  await thread.sh(`${commands.build}; echo new | tee dist/more node_modules/more; git status`);
  expect(await thread.detach()).toEqual({ released: true });

  await thread.attach();
  await thread.sh(`
    git commit -q --allow-empty -m One; echo x | tee a.txt new.txt .env
    head -c 1M /dev/urandom | tee dist/big > node_modules/big`);
  const { salvaged, leftBehind } = await thread.detach();
  expect(leftBehind).toEqual({ uncommittedChanges: 2, unpushedCommits: 1 });
  expect(statSync(join(folderIn("archives"), `${salvaged}.tar.gz`)).size).toBeLessThan(100_000);
});

test("restore brings back every kind of work, also from a broken .git", async () => {
  const thread = await berth.attached(resource);
  await thread.sh(`
    ${work["commits on other branches, a tag and stashes"]}
    ${work["a file moved over one of its size"]}
    ${work["a staged change under an unstaged one"]}
    ${work["edits to files that the build wrote"]}
    ${work["ignored files"]}
    ${work["modes and symlinks"]}
    ${work["odd names"]}
    (${work["a repository inside"]})
    cp -p same.txt /tmp/old; echo mine > same.txt; touch -r /tmp/old same.txt
    # Written through a memory map, which changes no time that the sandbox can see.
    echo new | perl -e 'open F, "+<mapped.txt"; syscall ${read}, 0, syscall(${mmap}, 0, 4, 3, 1, fileno F, 0), 4'
    grep new mapped.txt`);
  // Git itself notices the two hidden edits only once they are restored.
  await roundTrip(thread, `(${everything}) | grep -Ev 'modified: +(same|mapped)'`);

  await thread.sh(`${work["a broken .git"].replace("rm b.txt", "rm same.txt")}
    mkdir kept; echo mine > kept/f`);
  await roundTrip(thread, everything);
});

test("a background process's writes are saved, beside a folder that git may not read", async () => {
  const thread = await berth.attached(resource);
  await thread.sh(`
    mkdir kept; echo mine > kept/f; chmod 000 kept/f kept; echo tick > log
    (while :; do echo tick >> log; sleep 0.01; done) >/dev/null 2>&1 &`);
  const seen = Number(await thread.sh("wc -l < log"));
  await thread.attach({ restore: (await thread.detach()).salvaged });
  expect(Number(await thread.sh("wc -l < log"))).toBeGreaterThanOrEqual(seen);
  expect(await thread.sh("cat kept/f a.txt; git rev-list --count HEAD")).toBe("mine\na\n1");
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

test("submodules and LFS files are there, follow the branch, and are work only once touched", async () => {
  const { app, lib, deep, libSha, allowSources } = makeNestedProject();
  const build = "cp vendor/lïb/deep/d.txt vendor/lïb/out.o";
  const thread = await berth.attached(
    await berth.onboard(app.path, { allowSources, commands: { build } }),
  );
  const view = "cat a.bin vendor/lïb/{l.bin,out.o}; git status --short; git lfs ls-files -n";
  expect(await thread.sh(view)).toBe("app data\nlib data\ndeep\na.bin");

  app.write({ "a.bin": "newer\n" });
  const sha = pin(app, {
    "vendor/lïb": ["the/lib", lib, libSha],
    added: ["added", deep, deep.sha],
  });
  expect(await thread.attach({ sha })).toMatchObject({ sha });
  expect(await thread.sh(`cat added/d.txt; ${view}`)).toBe("first\nnewer\nlib data\ndeep\na.bin");
  expect(await thread.detach()).toEqual({ released: true });

  await thread.attach();
  await thread.sh("cd vendor/lïb; echo mine > l.bin; git commit -qam Mine; echo x > deep/d.txt");
  const { leftBehind } = await roundTrip(thread, `${view}; git -C vendor/lïb lfs fsck --objects`);
  expect(leftBehind).toEqual({ uncommittedChanges: 2, unpushedCommits: 1 });

  const hopeless = pin(app, { x: ["x", "/not/listed", libSha] });
  const advanceError = expect.stringMatching(/^source-refused/);
  expect(await thread.attach({ sha: hopeless })).toMatchObject({ sha, advanceError });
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

test("work stays until it is saved, and then outlives an offboard and a rewrite of history", async () => {
  const repo = makeRepository(files);
  repo.commitOn("feature", { "feature.txt": "f\n" });
  const resource = await berth.onboard(repo.path, { commands });
  const thread = berth.thread(resource);
  await thread.attach({ refHint: "feature" });
  await thread.sh("git commit -q --allow-empty -m Mine; echo mine >> a.txt");
  const view =
    "git log --format='%H %s'; git branch; cat a.txt feature.txt; git fsck --no-dangling";
  const before = await thread.sh(view);

  writeFileSync(folderIn("archives", resource), "");
  const reason = expect.stringMatching(/^salvage-failed/);
  expect(await thread.detach({ force: true })).toEqual({ released: false, reason });
  await expect(thread.attach({ runId: "next" })).rejects.toMatchObject({ code: "salvage-failed" });
  await expect(berth.client.offboard({ resource })).rejects.toThrow(thread.threadKey);
  expect(await berth.client.status({ resource })).toMatchObject({ state: "warm" });
  expect(await thread.sh(view)).toBe(before);
  expect(await thread.sh("find /tmp -name '*salvage.tar.gz'")).toBe("");

  // The commit that it stands on is now nowhere but in the workspace.
  rmSync(folderIn("archives", resource));
  repo.git("branch", "-D", "feature");
  rmSync(folderIn("mirrors", resource), { recursive: true });
  await roundTrip(thread, view);

  const { removed } = await berth.client.offboard({ resource });
  expect(readdirSync(join(berth.data, "mirrors"))).not.toContain(`test+${basename(resource)}`);
  await berth.onboard(makeRepository({ unrelated: "history" }).path, { resource });
  await thread.attach({ restore: removed.find(({ kind }) => kind === "workspace")?.salvaged });
  expect(await thread.sh(view)).toBe(before);
});

test("work outlives the snapshot under it, and that snapshot's archive", async () => {
  const thread = await berth.attached(resource);
  await thread.sh(`
    echo x > a.txt; git commit -qam Mine; git pack-refs --all
    echo mine > new.txt; rm same.txt src/deep/two.txt
    cd t; rm -r again gone; mkdir -p again/sub; echo new > again/sub/new
    mv 'from é' 'to "1"'; rm 'to "1"/b'; mv 'to "1"/in' again/in; echo new > 'to "1"/new'`);
  const contents = "find t src [abmns]*.txt -type f | LC_ALL=C sort | xargs -d '\\n' grep ''";
  const view = `git log --format=%s; git status --short; ${contents}`;
  const [before, contentsBefore] = [await thread.sh(view), await thread.sh(contents)];
  for (const kind of ["snapshots", "snapshot-archives"])
    rmSync(folderIn(kind), { recursive: true });

  await expect(thread.exec("true")).rejects.toMatchObject({ code: "workspace-stranded" });
  const { salvaged } = await thread.detach();
  await berth.client.rebuild({ resource });
  await berth.settled(resource);
  await thread.attach({ restore: salvaged });
  expect(await thread.sh(view)).toBe(before);

  const cwd = scratch();
  await berth.cli("salvage", "export", resource, salvaged, "-o", join(cwd, "export.tar"));
  const unpack = `tar -xf export.tar; sh salvage-*/restore.sh out >&2; cd out; ${contents}`;
  const exported = execFileSync("sh", ["-ec", unpack], { cwd, encoding: "utf8", stdio: "pipe" });
  expect(exported.trimEnd()).toBe(contentsBefore);
});
