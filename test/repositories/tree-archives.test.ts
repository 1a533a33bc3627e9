import { execFileSync } from "node:child_process";
import { appendFileSync, copyFileSync, readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { afterAll, expect, test } from "vitest";
import { FolderStore } from "#berth/storage/trees/archive-store";
import { makeWhiteouts, moveEntries, removeEntries } from "#berth/storage/trees/guest-tree";
import { TreeArchives } from "#berth/storage/trees/tree-archives";
import { removeScratch, scratch } from "../support/repository.ts";

afterAll(removeScratch);

const { signal } = new AbortController();
const sh = (cwd: string, script: string) =>
  execFileSync("bash", ["-ec", script], { cwd }).toString();

async function archived() {
  const [folder, tree] = [scratch("store"), join(scratch(), "tree")];
  await makeWhiteouts(tree, ["a/gone"], folder);
  sh(tree, "head -c 20000 /dev/urandom > file; ln file twin; ln -s ../elsewhere link; chmod 555 a");
  const store = new FolderStore(folder);
  await new TreeArchives(store, 1000).save("repo/tree", tree, { sha: "1" }, signal);
  return { folder, tree, store };
}

async function restore(store, key = "repo/tree", stallMs = 10_000) {
  const archives = new TreeArchives(store, stallMs);
  const target = scratch("restored");
  await archives.unpack(await archives.readStamp(key, signal), target, signal);
  return target;
}

test("a slow store restores a tree as it was, and a silent one is given up", async () => {
  const { tree, store } = await archived();
  const pausing = (pause: () => Promise<unknown>) => ({
    async get(key, signal) {
      const content = await store.get(key, signal);
      return (async function* () {
        for await (const chunk of content) {
          for (let at = 0; at < chunk.length; at += 1000) {
            if (at > 0) await pause();
            yield chunk.subarray(at, at + 1000);
          }
        }
      })();
    },
  });
  const describe = "find . -printf '%p %y %m %n %l %T@\\n' | sort; cksum file";
  const restored = await restore(
    pausing(() => sleep(25)),
    "repo/tree",
    400,
  );
  expect(sh(restored, describe)).toBe(sh(tree, describe));
  await expect(
    restore(
      pausing(() => new Promise(() => {})),
      "repo/tree",
      400,
    ),
  ).rejects.toMatchObject({
    code: "restore-stalled",
    details: { bytes: 1000 },
  });
});

test("an archive that is missing, another tree's or altered is refused", async () => {
  const { folder, store } = await archived();
  await expect(restore(store, "repo/other")).rejects.toMatchObject({ code: "no-archive" });
  for (const ending of ["json", "tar.gz"]) {
    copyFileSync(join(folder, `repo/tree.${ending}`), join(folder, `repo/other.${ending}`));
  }
  await expect(restore(store, "repo/other")).rejects.toThrow("is stamped repo/tree");
  appendFileSync(join(folder, "repo/tree.tar.gz"), "\0");
  await expect(restore(store)).rejects.toThrow("cut short or altered");
});

test("a guest's paths lead the host nowhere outside its tree", async () => {
  const folder = scratch();
  sh(folder, "mkdir -p outside tree/real; echo kept > outside/file; ln -s ../outside tree/link");
  const [tree, paths] = [
    join(folder, "tree"),
    ["link/file", "../outside", `${folder}/outside`, "", "real/.."],
  ];
  await removeEntries(tree, paths);
  expect(moveEntries(tree, join(folder, "set"), [...paths, "real"])).toEqual(["real"]);
  expect(readFileSync(join(folder, "outside/file"), "utf8")).toBe("kept\n");
  expect(readdirSync(tree)).toEqual(["link"]);
});
