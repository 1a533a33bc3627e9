import { spawnSync } from "node:child_process";
import { createHash } from "node:crypto";
import { readdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { makeRepository } from "../support/repository.ts";
import { makeLfsRepository, pin } from "../support/submodules.ts";
import { useBerth } from "../support/use-berth.ts";

const origin = makeLfsRepository({ "a.txt": "a\n" });
const [lib, secret] = [makeLfsRepository({ "l.bin": "lib data\n" }), makeRepository()];
origin.commitOn("theirs", { "theirs.txt": "theirs\n" });
origin.commitOn("review", { "review.txt": "review\n" });

const berth = await useBerth({ env: { BERTH_SPARES: "0", BERTH_MAX_PUSH_MB: "4" } });
const resource = await berth.onboard(origin.path, { allowSources: [lib.path] });
const [thread, other] = await Promise.all([berth.attached(resource), berth.attached(resource)]);

const commit = "git commit -q --allow-empty -m Work";
const branches = () => origin.git("branch", "--format=%(refname:short)").split("\n");
const isInMirror = (sha) => {
  const [mirror] = readdirSync(join(berth.data, "mirrors"));
  const cwd = join(berth.data, "mirrors", mirror);
  return spawnSync("git", ["cat-file", "-e", sha], { cwd }).status === 0;
};
const hook = (script) =>
  writeFileSync(join(origin.path, ".git/hooks/pre-receive"), `#!/bin/sh\n${script}\n`, {
    mode: 0o755,
  });

async function refused(who, command, options = {}) {
  const { exitCode, stderr } = await who.exec(command, options);
  expect(exitCode, stderr).not.toBe(0);
  return stderr;
}

test("a thread pushes a branch, and then may move it, also by force and after a crash", async () => {
  const first = await thread.sh(`
    git switch -qc fix; head -c 2000000 /dev/urandom > large; git add large; ${commit}
    git push -qu origin fix; git rev-parse HEAD`);
  expect(origin.git("rev-parse", "fix")).toBe(first);
  expect(isInMirror(first)).toBe(true);

  const settings = await thread.sh('printf %s "$GIT_CONFIG_PARAMETERS"');
  await berth.kill();
  await berth.start();
  const amend =
    "git commit -q --amend -m Other && git push -q --force-with-lease && git rev-parse HEAD";
  const { stdout, stderr } = await thread.exec(amend, { env: { GIT_CONFIG_PARAMETERS: settings } });
  expect(stdout.trim(), stderr).toBe(origin.git("rev-parse", "fix"));
  expect(stdout).not.toContain(first);
});

test("each forbidden push is refused with its reason, and the allowed ref beside them goes", async () => {
  const before = origin.git("for-each-ref");
  const refs = "HEAD:main +HEAD:theirs :fix HEAD:refs/tags/v1 HEAD:refs/for/main HEAD:beside";
  expect(await refused(thread, `${commit}; git push --atomic origin ${refs}`)).toContain(
    "atomic push",
  );
  expect(origin.git("for-each-ref")).toBe(before);

  const said = await refused(thread, `git push origin ${refs}`);
  expect(said).toContain("HEAD -> main (Berth: main is the default branch; push to a new branch)");
  expect(said).toContain("HEAD -> theirs (Berth: theirs is not this thread's branch;");
  expect(said).toContain("fix (Berth: a thread cannot delete a branch;");
  expect(said).toContain("HEAD -> v1 (Berth: a thread cannot push tags;");
  expect(said).toContain("refs/for/main (Berth: a thread pushes only branches;");
  expect(origin.git("for-each-ref").replace(/.*\/beside\n/, "")).toBe(before);
  expect(branches()).toContain("beside");

  expect(await refused(other, "git push -f origin HEAD:fix")).toContain("not this thread's branch");
  expect(await refused(other, `git push --no-verify ${lib.path} HEAD:new`)).toContain(
    "is another repository",
  );
});

test("a branch stays the thread's when others add to it, but not when they make it anew", async () => {
  origin.commitOn("beside", { "suggestion.txt": "try this\n" });
  await thread.sh("git push -qf origin HEAD:beside");
  origin.git("branch", "-f", "beside", "theirs");
  expect(await refused(thread, "git push -f origin HEAD:beside")).toContain("not this thread's");
});

test("what the forge refuses, a damaged pack and a large one reach neither it nor the mirror", async () => {
  const sha = await thread.sh(`${commit}; git rev-parse HEAD`);
  hook("echo Not on Mondays >&2; exit 1");
  const said = await refused(thread, "git push origin HEAD:hooked");
  expect(said).toContain("remote: Not on Mondays");
  expect(said).toContain("the forge refused it: pre-receive hook declined");
  hook("exit 0");
  // The name that it failed to take is not the thread's when somebody else takes it.
  origin.git("branch", "hooked");
  expect(await refused(thread, "git push origin HEAD:hooked")).toContain("not this thread's");

  const damaged = await refused(
    thread,
    `tree=$(printf '100644 blob %s\\t.git\\n' $(git rev-parse HEAD:a.txt) | git mktree)
    git push origin $(git commit-tree -p HEAD -m Damaged $tree):refs/heads/damaged`,
  );
  expect(damaged).toContain("hasDotgit");
  const large = await refused(
    thread,
    `head -c 6000000 /dev/urandom > large; git commit -qam Large; git push origin HEAD:large
    status=$?; git reset -q --hard HEAD~; exit $status`,
  );
  expect(large).toContain("this push is over 4 MB");
  expect(branches().filter((name) => /damaged|large/.test(name))).toEqual([]);
  expect(isInMirror(sha)).toBe(false);
  await expect.poll(() => readdirSync(join(berth.data, "scratch"))).toEqual([]);
});

test("a request that git would never send is refused, and changes nothing", async () => {
  const tip = origin.git("rev-parse", "theirs");
  const command = (from, ref) => {
    const line = `${from} ${origin.sha} ${ref}`;
    return `${(line.length + 4).toString(16).padStart(4, "0")}${line}0000`;
  };
  const oid = createHash("sha256").update("right").digest("hex");
  const answers = await thread.sh(`
    url=$(git remote get-url origin)
    ask() { curl -s -H "$(git config --get-urlmatch http.extraHeader $url)" "$@"; echo; }
    ask -d '${command("0".repeat(40), "refs/heads/theirs")}' $url/git-receive-pack
    ask -d '${command("0".repeat(40), "refs/heads/cut")}PACK' $url/git-receive-pack
    ask -d 'zzzz' $url/git-receive-pack
    ask $url/config
    ask -X PUT -d wrong $url.git/info/lfs/objects/${oid}/5
    curl -s $url/info/refs?service=git-upload-pack`);
  for (const expected of [
    "ng refs/heads/theirs Berth: theirs is not this thread's branch",
    "ng refs/heads/cut Berth: git does not accept this pack",
    "not git's smart HTTP protocol",
    "The git door serves fetches",
    "not the content of the LFS object",
    "needs a run's bearer",
  ]) {
    expect(answers).toContain(expected);
  }
  expect(origin.git("rev-parse", "theirs")).toBe(tip);
});

test("a thread fetches the origin as it is now, its LFS files and allowed submodules, and no more", async () => {
  origin.git("checkout", "-qb", "later");
  origin.commit({ "new.bin": "new data\n" });
  pin(origin, { lib: ["lib", lib, lib.sha], secret: ["secret", secret, secret.sha] });
  origin.git("checkout", "-q", "main");
  const read = await other.sh(`
    git fetch -q; git switch -q later; git submodule -q update --init lib
    git -C lib lfs install --local >/dev/null; git -C lib lfs pull; cat new.bin lib/l.bin
    git -c protocol.version=0 clone -q --bare --depth 1 file://${origin.path} /tmp/shallow
    git -C /tmp/shallow push -q origin main:from-shallow`);
  expect(read).toBe("new data\nlib data");
  expect(branches()).toContain("from-shallow");
  const said = await refused(other, `git ls-remote http://git.berth.internal/${secret.path}`);
  expect(said).toContain(`To let it fetch ${secret.path} too, an admin can`);
});

test("a bearer works only in its own sandbox, and dies with its run", async () => {
  const run = berth.thread(resource);
  await run.attach({ refHint: "review", runId: "one" });
  const env = { GIT_CONFIG_PARAMETERS: await run.sh('printf %s "$GIT_CONFIG_PARAMETERS"') };
  expect(await refused(other, "git fetch", { env })).toContain("not of this workspace");
  // An operator bound it to this branch.
  const sha = await run.sh(`${commit}; git push -q; git rev-parse HEAD; ${commit}`);
  expect(origin.git("rev-parse", "review")).toBe(sha);

  await berth.client.runDeadline({ ...run.call, runId: "one", remainingMs: 0 });
  expect(await refused(run, "git push", { env })).toContain("is over");
  expect(await refused(run, "git push", { runId: "one" })).toContain("is over");
  expect((await run.detach()).leftBehind).toEqual({ uncommittedChanges: 0, unpushedCommits: 1 });
});

test("a read-only workspace fetches but cannot push, and what it fetched is no work", async () => {
  const reader = berth.thread(resource);
  await reader.attach({ refHint: "main", readonly: true });
  expect(await reader.sh("git fetch -q; git show origin/theirs:theirs.txt")).toBe("theirs");
  expect(await refused(reader, "git push origin HEAD:new")).toContain(
    "This workspace is read-only",
  );
  expect(await reader.detach()).toEqual({ released: true });
});
