import { readdirSync, rmSync, statSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { until } from "../support/berth.ts";
import { makeRepository } from "../support/repository.ts";
import { useBerth } from "../support/use-berth.ts";

const berth = await useBerth({ env: { BERTH_SPARES: "0" } });

/** Each run of the install leaves the time at which it began, so equal tokens mean one install. */
const install = `
  mkdir node_modules; date +%s%3N > node_modules/token
  if grep -q slow packages.txt; then sleep 2; fi
  for path in $(cat packages.txt); do mkdir -p "$path"; echo installed > "$path/index.js"; done
  ls > node_modules/saw
  mkdir -p lib; echo generated > lib/generated.js`;
const build = `
  mkdir dist node_modules/.cache; cp src/* dist; echo cached > node_modules/.cache/build
  echo patched > node_modules/kept/index.js; echo stamped >> VERSION; echo loose > loose.txt
  rm -r docs; mkdir docs; echo new > docs/new.md`;

const repo = makeRepository({
  ".gitignore": "dist\n.env\ngenerated.js\n",
  "lib/tracked.js": "",
  "install.sh": install,
  "packages.txt": "node_modules/kept node_modules/dropped",
  "src/a.js": "a",
  "src/b.js": "b",
  "docs/old.md": "old",
  VERSION: "1\n",
});
const resource = await berth.onboard(repo.path, {
  commands: { install: "bash install.sh", build },
  installInputs: ["install.sh", "packages.txt"],
});

const entry = resource.slice("repo:".length).replace("/", "+");
const stored = (folder: string, ending: string) =>
  readdirSync(join(berth.data, folder, entry)).filter((name) => name.endsWith(ending));
const kinds = (folder: string) => stored(folder, ".json").map((name) => name.split("-")[0]);
const isArchived = () =>
  stored("snapshot-archives", ".json").join() === stored("snapshots", ".json").join();

async function refresh() {
  await berth.client.refresh({ resource });
  expect(await berth.settled(resource)).toMatchObject({
    state: "warm",
    snapshot: { sha: repo.git("rev-parse", "main") },
  });
}

const old = await berth.attached(resource);
const token = await old.sh("cat node_modules/token");

test("a refresh builds anew on the same dependencies, beside the threads", async () => {
  expect(await old.sh("cat node_modules/saw")).toBe("install.sh\nnode_modules\npackages.txt");
  expect(await old.sh("ls lib")).toBe("generated.js\ntracked.js");
  repo.commit({ "src/a.js": null, "src/c.js": "c", "lib/d.js": "d" });
  repo.git("tag", "--annotate", "--message=Two", "v2");
  await refresh();

  const thread = berth.thread(resource);
  expect(await thread.attach()).toMatchObject({ built: true, reconciled: false });
  expect(await thread.sh("cat node_modules/token VERSION; ls src dist; git describe")).toBe(
    `${token}\n1\nstamped\ndist:\nb.js\nc.js\n\nsrc:\nb.js\nc.js\nv2`,
  );
  expect(await thread.sh("git diff-files --name-only; git status -sb | head -1; git fsck")).toBe(
    "VERSION\ndocs/old.md\n## main...origin/main",
  );
  expect(await thread.detach()).not.toHaveProperty("salvaged");
  expect(await old.sh("ls dist")).toBe("a.js\nb.js");
  expect(kinds("snapshots")).toEqual(["base", "build", "build", "dependencies"]);
});

test("a force-push leaves nothing of the dropped commits in the next snapshot", async () => {
  const dropped = repo.git("rev-parse", "main~");
  repo.git("tag", "--delete", "v2");
  repo.git("reset", "--quiet", repo.git("commit-tree", "-m", "Anew", "HEAD^{tree}"));
  await refresh();
  const thread = await berth.attached(resource);
  expect(await thread.sh(`! git cat-file -e ${dropped}; cat node_modules/token`)).toBe(token);
  await thread.detach();
});

test("threads and the resident share one install, across a kill, and work survives the move", async () => {
  const worker = berth.thread(resource);
  repo.git("branch", "work");
  await worker.attach({ refHint: "work" });
  await worker.sh("echo secret > .env; git branch mine; mkdir node_modules/by-hand");

  const packages = "node_modules/kept node_modules/slow";
  const sha = repo.commitOn("work", { "packages.txt": packages });
  repo.commit({ "packages.txt": packages, "src/e.js": "e" });
  const first = worker.attach({ sha }).catch(() => {});
  const workshops = join(berth.data, "builds", entry);
  const hasBegun = (name: string) =>
    statSync(join(workshops, name, "layer/upper/node_modules/token"), { throwIfNoEntry: false })
      ?.size;
  await until(() => readdirSync(workshops).some(hasBegun));
  await berth.kill();
  const killedAt = Date.now();
  await first;
  await berth.start();

  await Promise.all([worker.attach({ sha }), refresh()]);
  const look = "cat node_modules/token node_modules/kept/index.js; ls -A node_modules";
  const [shared, ...seen] = (await worker.sh(look)).split("\n");
  expect(Number(shared)).toBeGreaterThan(Number(token));
  expect(Number(shared)).toBeLessThan(killedAt);
  expect(seen).toEqual(["installed", "kept", "saw", "slow", "token"]);
  expect(await worker.sh("cat .env; git branch --list mine")).toBe("secret\n  mine");
  const thread = await berth.attached(resource);
  expect(await thread.sh("cat node_modules/token")).toBe(shared);
  await thread.detach();

  await until(isArchived);
  await berth.client.debug({ op: "stop-container", resource });
  rmSync(join(berth.data, "snapshots", entry), { recursive: true });
  expect(await worker.sh(look)).toBe([shared, ...seen].join("\n"));
  expect(await old.sh("ls docs dist; cat node_modules/token")).toBe(
    `dist:\na.js\nb.js\n\ndocs:\nnew.md\n${token}`,
  );
  await Promise.all([worker.detach(), old.detach()]);
  await refresh();
  await until(() => kinds("snapshot-archives").filter((kind) => kind === "base").length === 1);
  expect(kinds("snapshots")).not.toContain("mask");
});

test("an install that Berth does not know sees the whole commit, and leaves no work", async () => {
  const script = `for name in apps/*; do mkdir -p $name/node_modules; cp $name/x $name/node_modules; done
    echo installed >> NOTES; echo generated > generated.txt; git config team.hooks on`;
  const other = makeRepository({ "apps/a/x": "a", NOTES: "" });
  other.commitOn("more", { "apps/a/x": "A", "apps/b/x": "b" });
  const thread = berth.thread(await berth.onboard(other.path, { commands: { install: script } }));
  expect(await thread.attach({ refHint: "more" })).toMatchObject({ reconciled: true });
  expect(
    await thread.sh("cat apps/*/node_modules/x generated.txt NOTES; git config team.hooks"),
  ).toBe("Abgenerated\ninstalled\non");
  expect(await thread.detach()).not.toHaveProperty("salvaged");
});

test("a set hides no file that its install did not see", async () => {
  const install =
    "mkdir -p node_modules; cp packages node_modules; [ -e hooks ] || echo new > hooks";
  const other = makeRepository({ packages: "one", hooks: "tracked" });
  const options = { commands: { install }, installInputs: ["packages"] };
  const thread = await berth.attached(await berth.onboard(other.path, options));
  const look = "git status --short; cat hooks node_modules/packages";
  expect(await thread.sh(look)).toBe("trackedone");
  await thread.attach({ sha: other.commit({ packages: "two" }) });
  expect(await thread.sh(look)).toBe("trackedtwo");
});
