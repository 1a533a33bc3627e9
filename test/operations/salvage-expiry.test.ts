import { execFileSync, spawnSync } from "node:child_process";
import { existsSync, readdirSync, utimesSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { PassThrough, Readable } from "node:stream";
import { afterAll, expect, test } from "vitest";
import { Hold } from "#berth/storage/backup/hold";
import { SalvageArchive } from "#berth/storage/salvage-archive";
import { Salvages } from "#berth/workers/salvages";
import { makeRepository, removeScratch, scratch } from "../support/repository.ts";

afterAll(removeScratch);

function setUp() {
  const data = scratch("data");
  const repo = makeRepository();
  const mirror = { folder: scratch("mirror") };
  const branch = repo.commitOn("side", { "side.txt": "side" });
  execFileSync("git", ["clone", "--quiet", "--bare", repo.path, mirror.folder]);
  const folder = join(data, "archives", "acme+shop");
  const archive = new SalvageArchive(folder, mirror);
  const hold = new Hold(data);
  const log = { info() {}, error: ({ err }) => expect.unreachable(err) };
  const options = { data, salvageTtlDays: 30, log };
  const salvages = new Salvages(() => ({ archive: () => archive }), hold, options);
  async function save(id, sha, ageDays, content = Readable.from(["work"])) {
    await archive.save({ id, bases: [sha] }, content);
    const then = new Date(Date.now() - ageDays * 86_400_000);
    utimesSync(join(folder, `${id}.json`), then, then);
  }
  const holds = (sha) =>
    spawnSync("git", ["cat-file", "-e", sha], { cwd: archive.history }).status === 0;
  return { main: repo.sha, branch, folder, archive, hold, salvages, save, holds };
}

test("work expires 30 days after its last use, with the history that only it needed", async () => {
  const { main, branch, folder, archive, salvages, save, holds } = setUp();
  await save("old", branch, 30.1);
  await save("young", main, 29.9);
  await save("restored", main, 40);
  await archive.recall("restored");
  for (const name of ["crashed.tar.gz", "torn.tar.gz.partial"])
    writeFileSync(join(folder, name), "");
  expect(holds(branch)).toBe(true);

  expect(await salvages.expire()).toEqual(["old"]);
  expect(readdirSync(folder).join(" ")).toBe(
    "history.git restored.json restored.tar.gz young.json young.tar.gz",
  );
  expect([holds(main), holds(branch)]).toEqual([true, false]);
  await expect(archive.recall("old")).rejects.toMatchObject({ code: "unknown-salvage" });

  await archive.expire(Date.now() + 1000);
  expect(existsSync(folder)).toBe(false);
});

test("an expiry waits for a backup, and spares work that is still arriving", async () => {
  const { main, folder, archive, hold, salvages, save, holds } = setUp();
  await save("old", main, 31);
  const content = new PassThrough();
  const saving = save("new", main, 0, content);
  await expect.poll(() => readdirSync(folder)).toContain("new.tar.gz.partial");

  let expiring: unknown;
  await hold.during(async () => {
    expiring = salvages.expire();
    // An expiry that did not wait would have ended before as many of its own kind.
    for (let n = 0; n < 3; n++) await archive.expire(0);
    expect(readdirSync(folder)).toContain("old.tar.gz");
  });
  expect(await expiring).toEqual(["old"]);

  content.end("work");
  await saving;
  expect(await archive.list()).toMatchObject([{ id: "new" }]);
  expect(holds(main)).toBe(true);
});
