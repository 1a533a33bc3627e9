import { rmSync } from "node:fs";
import { join } from "node:path";
import { afterAll, expect, test } from "vitest";
import { folderCheckout } from "../support/host-sandbox.ts";
import { makeMirror } from "../support/mirror.ts";
import { removeScratch } from "../support/repository.ts";
import { makeNestedProject, pin } from "../support/submodules.ts";

afterAll(removeScratch);

const { app, lib, deep, sha, libSha, unheld, allowSources } = makeNestedProject();
const repository = { url: app.path, allowSources };
const mirror = makeMirror();
await mirror.sync(app.path);
const snapshot = folderCheckout(mirror, repository);
await snapshot.checkout.clone({ ref: "main", sha });
await snapshot.sh("echo built > vendor/lïb/out.o");
await snapshot.checkout.inGuest("recordBuilt");

const everything = `
  export LC_ALL=C
  find . -path ./.git -prune -o -type f -exec sha256sum {} + | sort
  git status --short
  git submodule foreach --recursive 'git status --short; git log --all --format=%H%d'`;

const lfsObjects = async ({ sh }) =>
  (await sh("find .git -path '*/lfs/objects/*' -type f")).split("\n");

test.each([
  ["edits at every depth", "echo x | tee vendor/lïb/{new.o,l.bin,deep/d.txt}; rm vendor/lïb/l.txt"],
  [
    "a stash, and a commit",
    "cd vendor/lïb/deep; echo x > d.txt; git stash -q; git rm -q d.txt; git commit -qm Mine",
  ],
  ["an LFS object that only a stash names", "cd vendor/lïb; echo new > l.bin; git stash -q"],
  ["a submodule that was moved", "git mv vendor/lïb lib; echo x > lib/l.txt"],
])("restore brings back %s", async (_, script) => {
  const [thread, fresh] = [snapshot.copy(), snapshot.copy()];
  await thread.sh(script);
  const before = await thread.sh(everything);
  const objects = await lfsObjects(thread);
  await thread.salvageInto(fresh, sha);
  expect(await lfsObjects(fresh)).toEqual(expect.arrayContaining(objects));
  expect(await fresh.sh(everything)).toBe(before);
});

test("a clean checkout follows submodules that change, move and go, and loses no stash", async () => {
  const thread = snapshot.copy();
  let from = sha;
  const advance = async (to: string) => {
    await mirror.fetch();
    await thread.checkout.receive([to], [from]);
    const hasMoved = await thread.checkout.advance({ ref: "main", sha: to }, from);
    if (hasMoved) from = to;
    return hasMoved;
  };

  lib.write({ "l.bin": "lib data 2\n" });
  const newLib = pin(lib, { deep: ["deep", deep, unheld] });
  app.write({ "a.bin": "app data 2\n" });
  const moved = pin(app, { lib: ["the/lib", lib, newLib], added: ["./added/", deep, deep.sha] });
  await thread.sh("echo mine > vendor/lïb/ignored.o");
  expect(await advance(moved)).toBe(false);
  await thread.sh("rm vendor/lïb/ignored.o");
  expect(await advance(moved)).toBe(true);
  const view = "cat a.bin lib/l.bin lib/deep/d.txt added/d.txt; git status --short; ls";
  expect(await thread.sh(view)).toBe(
    "app data 2\nlib data 2\ndeep\nfirst\na.bin\na.txt\nadded\nlib",
  );
  expect(await thread.salvageInto(snapshot.copy(), from)).toBeNull();

  await thread.sh("cd added; echo mine > d.txt; git stash -q");
  app.write({ added: "a file now\n" });
  expect(await advance(pin(app, {}))).toBe(true);
  expect(await thread.sh("cat added; git status --short; ls")).toBe(
    "a file now\na.bin\na.txt\nadded",
  );
  const fresh = snapshot.copy();
  await fresh.checkout.update({ ref: "main", sha: from }, sha);
  await thread.salvageInto(fresh, from);
  const stashed = "git --git-dir=.git/modules/added --work-tree=. show stash:d.txt";
  expect(await fresh.sh(stashed)).toBe("mine");
});

test("what cannot be had is named, or left out where saved work is waiting", async () => {
  const { checkout, sh } = snapshot.copy();
  const switchTo = async (to: string, options = {}) => {
    await mirror.fetch();
    await checkout.receive([to], [sha]);
    await checkout.switchTo({ ref: "main", sha: to }, options);
  };
  const fails = (to: string, code: string, words: string) =>
    expect(switchTo(to)).rejects.toMatchObject({ code, message: expect.stringContaining(words) });

  await fails(pin(app, { x: ["x", "/not/listed", libSha] }), "source-refused", "allowSources");
  await fails(pin(app, { x: ["../../x", lib, libSha] }), "source-refused", "cannot be called");
  await fails(pin(app, { x: ["x", deep, libSha] }), "submodule-failed", `pinned to ${libSha}`);
  app.write({ "lost.bin": "never pushed\n" });
  const lost = pin(app, {});
  const hopeless = pin(app, { x: ["x", "/not/listed", libSha] });
  rmSync(join(app.path, ".git/lfs/objects"), { recursive: true });
  await fails(lost, "lfs-failed", "1 of the LFS files");
  await switchTo(hopeless, { isLenient: true });
  const look = "head -c 7 lost.bin; ls x; git status --short";
  expect(await sh(look)).toBe("version");

  const without = [...allowSources, "!*", `!${app.path}`];
  const partial = folderCheckout(mirror, { url: app.path, allowSources: without });
  await partial.checkout.clone({ ref: "main", sha: hopeless });
  expect(await partial.sh(look)).toBe("version");
});
