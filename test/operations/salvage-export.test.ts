import { execFileSync } from "node:child_process";
import { readdirSync, statSync, writeFileSync } from "node:fs";
import { basename, join } from "node:path";
import { expect, test } from "vitest";
import { makeRepository, scratch } from "../support/repository.ts";
import { useBerth } from "../support/use-berth.ts";

const berth = await useBerth({ env: { BERTH_SPARES: "0" } });
const repo = makeRepository({
  ".gitignore": ".env\n",
  "a.txt": "a\n",
  "kept.txt": "kept\n",
  "src/one.txt": "1\n",
  'odd/"é\\u0001\x1b\n': "odd\n",
});
const resource = await berth.onboard(repo.path);
const outside = scratch("outside");

const view = `
  export LC_ALL=C
  find . -name .git -prune -o ! -type d -printf '%p %y %l\\n' | sort | cat -v
  find . -name .git -prune -o -type f -exec sha256sum {} + | sort | cat -v
  git status --short; git stash list -p; git log --all --format=%H; git branch; git fsck --no-dangling`;

const bash = (cwd, script) =>
  execFileSync("bash", ["-ec", script], { cwd, stdio: "pipe" }).toString().trimEnd();

async function salvaged(script) {
  const thread = await berth.attached(resource);
  const seen = await thread.sh(script);
  return { id: (await thread.detach()).salvaged, seen };
}

/** The checkout that an export makes with sh, git and tar alone. */
async function checkoutOf(id, ...repository) {
  const folder = scratch("export");
  const run = await berth.cli("salvage", "export", ...repository, id, "-o", folder);
  expect(run).toMatchObject({ exitCode: 0 });
  expect(statSync(join(folder, `salvage-${id}.tar`)).mode & 0o077).toBe(0);
  bash(folder, `tar -xf salvage-${id}.tar; sh salvage-${id}/restore.sh 'my work'`);
  expect(readdirSync(folder)).toHaveLength(3);
  return join(folder, "my work");
}

const rich = await salvaged(`
  git checkout -qb side; git rm -q a.txt; git commit -qm Side; echo s > kept.txt; git stash -q
  rm -r odd src; ln -s ${outside} src; echo SECRET=1 > .env; echo mine > berth-salvage.json
  echo 1 > staged; git add staged; echo 2 >> staged
  ${view}
  git config core.fsmonitor 'touch ${outside}/ran'`);
const withoutGit = await salvaged("rm -rf .git a.txt; echo mine > note");

test("restore makes a thread of its own for the work", async () => {
  const { stdout } = await berth.cli("salvage", "restore", withoutGit.id);
  expect(stdout).toContain(`cli:salvage-${withoutGit.id}`);
  const thread = berth.thread(resource, `cli:salvage-${withoutGit.id}`);
  expect(await thread.sh("cat note; ls a.txt 2>/dev/null || echo gone")).toBe("mine\ngone");
});

test("after an offboard, an export gives the workspace back, and runs nothing of the guest's", async () => {
  await berth.client.offboard({ resource });
  const checkout = await checkoutOf(rich.id, basename(resource));
  expect(bash(checkout, view)).toBe(rich.seen);
  expect(readdirSync(outside)).toEqual([]);
  expect(bash(checkout, "cat .git/salvaged.*/config")).toContain("fsmonitor");

  expect(bash(await checkoutOf(withoutGit.id), "git status --short")).toBe(" D a.txt\n?? note");
});

test("an export that is refused or left unread leaves nothing behind", async () => {
  const id = "0".repeat(16);
  const reading = berth.client.exportSalvage({ resource, id })[Symbol.asyncIterator]();
  await expect(reading.next()).rejects.toMatchObject({ code: "unknown-salvage" });

  // Larger than the pipes and sockets on the way. The host never looks inside.
  const archive = join(berth.data, "archives", `test+${basename(resource)}`);
  writeFileSync(join(archive, `${withoutGit.id}.tar.gz`), Buffer.alloc(30_000_000));
  const staged = () => readdirSync(join(berth.data, "scratch"));
  for await (const _ of berth.client.exportSalvage({ resource, id: withoutGit.id })) {
    expect(staged()).toHaveLength(1);
    break;
  }
  await expect.poll(() => staged()).toEqual([]);
});
