import { afterAll, expect, test } from "vitest";
import { folderCheckout } from "../support/host-sandbox.ts";
import { makeMirror } from "../support/mirror.ts";
import { makeRepository, removeScratch } from "../support/repository.ts";
import { commands, everything, files, work } from "../support/work.ts";

afterAll(removeScratch);

const repo = makeRepository(files);
const { path: url, sha } = repo;
const mirror = makeMirror();
await mirror.sync(url);
const snapshot = folderCheckout(mirror, { url });
await snapshot.checkout.clone({ ref: "main", sha });
await snapshot.sh(`${commands.install}; ${commands.build}`);
await snapshot.checkout.inGuest("recordBuilt");

test.each(Object.entries(work))("restore brings back %s", async (_, script) => {
  const [thread, fresh] = [snapshot.copy(), snapshot.copy()];
  await thread.sh(script);
  const before = await thread.sh(everything);
  expect(await thread.salvageInto(fresh, sha)).not.toBeNull();
  expect(await fresh.sh(everything)).toBe(before);
});

test("an edit that keeps a file's size and time is saved", async () => {
  const [thread, fresh] = [snapshot.copy(), snapshot.copy()];
  await thread.sh('time=$(stat -c %y a.txt); echo z > a.txt; touch -d "$time" a.txt');
  await thread.salvageInto(fresh, sha);
  expect(await fresh.sh("cat a.txt")).toBe("z");
});

test("restore brings back an autostash, which no ref reaches", async () => {
  const [thread, fresh] = [snapshot.copy(), snapshot.copy()];
  await thread.sh(`
    git checkout -qb side; echo side > a.txt; git commit -qm Side a.txt; git checkout -q main
    echo main > a.txt; git commit -qm Main a.txt; echo mine > b.txt; ! git rebase --autostash side`);
  await thread.salvageInto(fresh, sha);
  expect(await fresh.sh("git rebase --abort >&2; cat b.txt")).toBe("mine");
});

test("restore brings back the files beside a deleted .git", async () => {
  const [thread, fresh] = [snapshot.copy(), snapshot.copy()];
  await thread.sh("rm -rf .git; mkdir kept; echo mine > kept/f");
  await thread.salvageInto(fresh, sha);
  expect(await fresh.sh("cat kept/f a.txt; git rev-list --count HEAD")).toBe("mine\na\n1");
});

test("force-pushes and a renamed branch leave nothing that looks like work", async () => {
  const thread = snapshot.copy();
  let from = sha;
  for (const message of ["Once", "Twice"]) {
    repo.git("commit", "--amend", `--message=${message}`);
    const tip = { ref: "main", sha: repo.git("rev-parse", "HEAD") };
    await mirror.fetch();
    await thread.checkout.receive([tip.sha], [from]);
    expect(await thread.checkout.advance(tip, from)).toBe(true);
    from = tip.sha;
  }
  expect(await thread.salvageInto(snapshot.copy(), from)).toBeNull();

  repo.git("tag", "--annotate", "--message=One", "v1");
  await mirror.fetch();
  const next = snapshot.copy();
  await next.checkout.update({ ref: "main/next", sha: from }, sha);
  const view = "git describe; git branch --all --format='%(refname:short)'";
  expect(await next.sh(view)).toBe("v1\nmain/next\norigin/main/next");
  expect(await next.salvageInto(snapshot.copy(), from)).toBeNull();
});
