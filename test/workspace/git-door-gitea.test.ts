import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { afterAll, expect, test } from "vitest";
import { startGitea } from "../support/gitea.ts";
import { makeRepository, scratch } from "../support/repository.ts";
import { makeLfsRepository, pin } from "../support/submodules.ts";
import { useBerth } from "../support/use-berth.ts";

const sshKey = join(scratch("ssh"), "id");
execFileSync("ssh-keygen", ["-q", "-t", "ed25519", "-N", "", "-f", sshKey]);
const gitea = await startGitea();
afterAll(() => gitea.stop());
const token = await gitea.token("write:repository");
const urlOf = (name) => `${gitea.url}/acme/${name}.git`;
const withToken = (name) => urlOf(name).replace("//", `//acme:${token}@`);

async function publish(name, repo, isPrivate = true) {
  const made = await gitea.api("POST", "/user/repos", {
    name,
    private: isPrivate,
    default_branch: "main",
  });
  repo.git("push", "--quiet", withToken(name), "main");
  return made;
}

const [shop, lib, open] = [
  makeLfsRepository({ "a.txt": "a\n" }),
  makeRepository(),
  makeRepository(),
];
pin(shop, { lib: ["lib", "../lib.git", lib.sha], open: ["open", "../open.git", open.sha] });
const [berth] = await Promise.all([
  useBerth({
    env: {
      BERTH_SPARES: "0",
      BERTH_GITEA_URL: gitea.url,
      BERTH_GITEA_TOKEN: token,
      BERTH_SSH_KEY_FILE: sshKey,
    },
  }),
  publish("shop", shop),
  publish("lib", lib),
  publish("open", open, false),
]);
const resource = await berth.onboard(urlOf("shop"), { allowSources: [urlOf("lib")] });
const thread = await berth.attached(resource);
const tipOf = (name, branch) => shop.git("ls-remote", withToken(name), branch).slice(0, 40);

test("a push reaches Gitea with its LFS file, which can be fetched again", async () => {
  const { stdout, stderr, exitCode } = await thread.exec(`set -e
    git switch -qc fix; echo "large data" > large.bin; git add large.bin; git commit -qm Work
    git push -u origin fix >&2; git rev-parse HEAD`);
  expect(exitCode, stderr).toBe(0);
  expect(tipOf("shop", "fix")).toBe(stdout.trim());
  expect(stderr).toContain("Create a new pull request for 'fix'");
  // The host kept no copy, so this one comes from Gitea.
  const again = "rm -r large.bin .git/lfs/objects; git checkout large.bin; cat large.bin";
  expect(await thread.sh(again)).toBe("large data");
});

test("submodules are fetched if allowed or public, and no other repository takes a push", async () => {
  const shas = [lib, open].map((repo) => repo.commit({ "next.txt": "next\n" }));
  lib.git("push", "--quiet", withToken("lib"), "main");
  open.git("push", "--quiet", withToken("open"), "main");
  const fetched = await thread.sh(`
    for name in lib open; do git -C $name fetch -q; git -C $name rev-parse origin/main; done`);
  expect(fetched).toBe(shas.join("\n"));

  const { stderr } = await thread.exec(`
    git push origin HEAD:main; git -C lib push origin HEAD:refs/heads/new
    git push --no-verify ${urlOf("other")} HEAD; git ls-remote http://git.berth.internal/${urlOf("other")}`);
  expect(stderr).toContain("main is the default branch");
  expect(stderr).toContain(`${urlOf("lib")} is another repository`);
  expect(stderr).toContain(`${urlOf("other")} is another repository`);
  expect(stderr).toContain(`To let it fetch ${urlOf("other")} too`);
  expect([tipOf("shop", "main"), tipOf("lib", "new")]).toEqual([shop.git("rev-parse", "main"), ""]);
});

test("the forge's credential is in no variable, file or answer that a sandbox sees", async () => {
  const seen = await thread.sh(`
    env; git config --list; cat .git/config .git/modules/*/config
    GIT_TRACE_CURL=1 GIT_TRACE_REDACT=0 git push origin HEAD:traced 2>&1`);
  expect(seen).toContain("Authorization: Bearer berth.");
  for (const spelling of [token, btoa(`oauth2:${token}`)]) expect(seen).not.toContain(spelling);
});

test("over SSH, a key that only reads is named as the cause, and one that writes pushes", async () => {
  const { ssh_url: url } = await gitea.api("GET", "/repos/acme/lib");
  const key = { title: "Berth", key: readFileSync(`${sshKey}.pub`, "utf8") };
  const { id } = await gitea.api("POST", "/repos/acme/lib/keys", { ...key, read_only: true });
  const overSsh = await berth.attached(await berth.onboard(url));
  const { stderr } = await overSsh.exec(
    "git commit -q --allow-empty -m Work; git push origin HEAD:fix",
  );
  expect(stderr).toContain("Check that the server's credential may write");

  await gitea.api("DELETE", `/repos/acme/lib/keys/${id}`);
  await gitea.api("POST", "/repos/acme/lib/keys", { ...key, read_only: false });
  const sha = await overSsh.sh("git push -q origin HEAD:fix; git rev-parse HEAD");
  expect(tipOf("lib", "fix")).toBe(sha);
});
