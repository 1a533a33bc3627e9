import { afterAll, expect, test } from "vitest";
import { isNear } from "#berth/workers/runner/snapshots/shortcuts";
import { makeRepository, removeScratch } from "../support/repository.ts";

afterAll(removeScratch);

test("a base is kept until attributes change what its files should hold", async () => {
  const repo = makeRepository({ "a/b.bat": "echo\n" });
  const base = { ref: "main", sha: repo.sha };
  const isKept = (sha: string) => isNear(base, { ref: "main", sha }, { folder: repo.path });
  expect(await isKept(repo.commit({ "a/c.txt": "" }))).toBe(true);
  expect(await isKept(repo.commit({ "a/.gitattributes": "*.bat eol=crlf" }))).toBe(false);
});
