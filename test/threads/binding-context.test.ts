import { expect, test } from "vitest";
import { newBinding, readiness, reconfigured } from "#berth/machines/binding/context";
import { removalOf } from "#berth/machines/binding/steps";

test("an attach that renews a workspace is not made to replace it by a later fence", () => {
  const context = {
    ...newBinding({ resource: "repo:a/b", threadKey: "t:1" }),
    ref: "main",
    workspace: { ref: "main", readonly: false },
    call: { type: "attach", request: { fence: 1 }, defaultRef: "main" },
    fence: 2,
  };
  expect(removalOf(context)).toEqual({ cause: "renew" });
});

test("a workspace follows its repository's record, and keeps its root and edition", () => {
  const old = { url: "/old", allowSources: ["/secret"], edition: "1", rootFileSystem: null };
  const current = { url: "/new", allowSources: [], edition: "2", rootFileSystem: "/root" };
  expect(reconfigured({ repository: old }, current)).toEqual({
    repository: { url: "/new", allowSources: [], edition: "1", rootFileSystem: null },
  });
});

test("a snapshot's build output counts only for its own commit and recipe", () => {
  const snapshot = { sha: "c1", lockfileHash: "a", commands: { build: "make" } };
  const isBuilt = (sha, recipe) =>
    readiness({ snapshot, sha, recipe: { ...snapshot, ...recipe }, installed: "a" }).built;
  expect(isBuilt("c1", { commands: { build: "make", test: "new" } })).toBe(true);
  expect(isBuilt("c2", {})).toBe(false);
  expect(isBuilt("c1", { commands: { build: "new" } })).toBe(false);
  expect(isBuilt("c1", { lockfileHash: "b" })).toBe(false);
});
