import { execFileSync } from "node:child_process";
import { once } from "node:events";
import { chmodSync, existsSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { createServer } from "node:net";
import { join } from "node:path";
import { afterAll, expect, test } from "vitest";
import { Repositories } from "#berth/workers/runner/repositories";
import { makeMirror } from "../support/mirror.ts";
import { makeRepository, removeScratch, scratch } from "../support/repository.ts";

afterAll(removeScratch);

function onboarded(url: string) {
  const layout = { mirrors: scratch("mirrors"), scratch: scratch("scratch") };
  const open = () => new Repositories(layout, { gitEnvironment: async () => ({}) });
  const repository = { resource: "repo:a/b", url, defaultRef: null };
  const repositories = open();
  const sync = (changes = {}) => repositories.sync({ ...repository, ...changes });
  return { repository, sync, open, mirror: repositories.mirror(repository.resource) };
}

const packsOf = ({ folder }) =>
  readdirSync(join(folder, "objects/pack"))
    .filter((name) => name.endsWith(".pack"))
    .map((name) => join(folder, "objects/pack", name));

test("it follows force-pushes, renames, deletions, moved tags and a new URL", async () => {
  const repo = makeRepository();
  repo.git("tag", "v1");
  repo.git("tag", "gone");
  repo.git("branch", "topic");
  const { sync, mirror } = onboarded(repo.path);
  expect(await sync()).toEqual({ ref: "main", sha: repo.sha });

  repo.git("commit", "--amend", "--message=Rewritten");
  repo.git("branch", "--move", "main", "trunk");
  repo.git("branch", "--move", "topic", "topic/inner");
  repo.git("branch", "master", repo.sha);
  repo.git("tag", "--force", "v1");
  repo.git("tag", "--delete", "gone");
  const sha = repo.git("rev-parse", "HEAD");
  expect(await sync()).toEqual({ ref: "trunk", sha });
  expect([...(await mirror.branches()).keys()]).toEqual(["master", "topic/inner", "trunk"]);
  expect([...(await mirror.tags(sha)), ...(await mirror.tags(repo.sha))]).toEqual([["v1", sha]]);
  await expect(sync({ defaultRef: "main" })).rejects.toMatchObject({ code: "unknown-ref" });

  await expect(sync({ url: `${repo.path}-no` })).rejects.toMatchObject({ code: "fetch-failed" });
  const moved = makeRepository({ other: "history" });
  expect(await sync({ url: moved.path })).toEqual({ ref: "main", sha: moved.sha });
  expect(await mirror.present([repo.sha, sha])).toEqual([repo.sha, sha]);
  const other = makeRepository({ other: "hash" }, ["--object-format=sha256"]);
  expect(await sync({ url: other.path })).toEqual({ ref: "main", sha: other.sha });
});

test("it is mended, and keeps a commit that no branch holds", async () => {
  const repo = makeRepository();
  const { repository, sync, open, mirror } = onboarded(repo.path);
  await sync();
  const [first] = packsOf(mirror);
  const stoodOn = repo.commitOn("doomed", { mine: "only here\n" });
  await sync();
  repo.git("branch", "-D", "doomed");
  const file = (name: string) => join(mirror.folder, name);

  const damage = {
    locks: () => {
      for (const name of ["config", "HEAD", "packed-refs", "refs/heads/main"])
        writeFileSync(file(`${name}.lock`), "");
      writeFileSync(file("objects/pack/tmp_pack_x"), "half");
    },
    "a damaged pack": () => {
      chmodSync(first, 0o644);
      writeFileSync(first, readFileSync(first).fill(0, 20, 60));
    },
    "a torn ref": () => writeFileSync(file("refs/heads/main"), "junk"),
    "no HEAD": () => rmSync(file("HEAD")),
  };
  for (const [name, spoil] of Object.entries(damage)) {
    spoil();
    const sha = repo.commit({ next: name });
    expect(await sync(), name).toEqual({ ref: "main", sha });
    await mirror.withPack({ want: [sha, stoodOn], have: [] }, async () => {});
    expect(await mirror.texts([`${stoodOn}:mine`]), name).toEqual(["only here\n"]);
  }
  expect(existsSync(file("objects/pack/tmp_pack_x"))).toBe(false);

  rmSync(mirror.folder, { recursive: true });
  const restarted = open();
  restarted.mirror(repository.resource).expect(repository.url);
  const { sha } = await restarted.resolve(repository.resource, "main");
  expect(sha).toBe(repo.git("rev-parse", "HEAD"));
  await mirror.withPack({ want: [sha], have: [stoodOn] }, async (files) => {
    expect(files).toHaveLength(2);
  });
});

test("packs stay few, and ten thousand branches arrive and go", async () => {
  const repo = makeRepository();
  const mirror = makeMirror();
  await mirror.sync(repo.path);
  const rewritten = [];
  for (let n = 0; n < 18; n++) {
    repo.git("commit", "--amend", `--message=${n}`);
    await mirror.fetch();
    rewritten.push((await mirror.branches()).get("main"));
  }
  expect(packsOf(mirror).length).toBeLessThan(8);
  expect(await mirror.present(rewritten)).toEqual(rewritten);

  const refs = Array.from({ length: 10_000 }, (_, n) => `${repo.sha} refs/heads/b${n}\n`);
  writeFileSync(join(repo.path, ".git/packed-refs"), refs.join(""));
  const crowded = makeMirror();
  await crowded.sync(repo.path);
  expect((await crowded.branches()).size).toBe(10_001);
  writeFileSync(join(repo.path, ".git/packed-refs"), refs.slice(0, 300).join(""));
  await Promise.all([crowded.fetch(), mirror.fetch()]);
  expect((await crowded.branches()).size).toBe(301);
  expect(execFileSync("find", [join(mirror.folder, "refs"), "-type", "f"])).toHaveLength(0);
});

test("submodules and LFS objects that nobody has used for a month go", async () => {
  const repo = makeRepository();
  const mirror = makeMirror();
  await mirror.sync(repo.path);
  const [used, unused] = [repo.path, `${repo.path}/.git`].map((url) =>
    mirror.submodule(url, false),
  );
  for (const each of [used, unused]) await each.obtain(repo.sha, {});
  const object = join(used.folder, "lfs/object");
  execFileSync("install", ["-D", "/dev/null", object]);
  execFileSync("touch", ["--date=31 days ago", object, used.folder, unused.folder]);
  await used.obtain(repo.sha, {});
  await makeMirror({}, mirror.folder).sync(repo.path);
  expect([used.folder, unused.folder, object].map(existsSync)).toEqual([true, false, false]);
});

test("a fetch that hangs is ended, by the clock, its caller or an offboard", async () => {
  const server = createServer((socket) => socket.resume()).listen(0, "127.0.0.1");
  await once(server, "listening");
  const url = `http://127.0.0.1:${server.address().port}/silent`;
  const repo = makeRepository();
  const mirror = makeMirror();
  await mirror.sync(repo.path);

  const silent = { code: "fetch-failed", message: expect.stringContaining("silent for") };
  await expect(makeMirror({ stallMs: 200 }, mirror.folder).sync(url)).rejects.toMatchObject(silent);
  const signal = AbortSignal.timeout(100);
  await expect(mirror.sync(url, { signal })).rejects.toMatchObject({ name: "TimeoutError" });
  await mirror.sync(repo.path);

  const ended = expect(mirror.sync(url)).rejects.toMatchObject({ code: "not-onboarded" });
  await once(server, "connection");
  await Promise.all([mirror.remove(), ended]);
  expect(existsSync(mirror.folder)).toBe(false);
  await once(server.close(), "close");
});

test("a git that cannot start for want of descriptors fails, and the process lives", () => {
  const script = `import { openSync } from "node:fs";
    import { git } from "#berth/storage/git";
    try { for (;;) openSync("/dev/null"); } catch {}
    await git(".", ["version"]).catch(({ code }) => console.log(code));`;
  const args = ["--nofile=256", "node", "--input-type=module", "-e", script];
  expect(execFileSync("prlimit", args, { encoding: "utf8" })).toBe("EMFILE\n");
});
