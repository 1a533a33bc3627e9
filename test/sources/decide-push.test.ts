import { spawnSync } from "node:child_process";
import { expect, test } from "vitest";
import { Turnstile } from "#berth/http/doors/git/turnstile";
import { RunBearers } from "#berth/http/doors/run-bearers";
import { newBinding } from "#berth/machines/binding/context";
import { decidePush } from "#berth/machines/decide-push";

const [a, b] = ["a".repeat(40), "b".repeat(40)];
const branches = new Map(["main", "theirs", "mine", "bound", "unheard"].map((name) => [name, a]));
const remote = { defaults: ["main"], branches };
const ownBranches = [
  { ref: "mine" },
  { ref: "main" },
  { ref: "unheard", tips: [a], isPending: true },
];
const thread = { ref: "bound", boundBy: "name", ownBranches };
const update = (name, from = null, to = b) => ({ ref: `refs/heads/${name}`, from, to });
const outcomes = (updates, pusher = thread, options = {}) =>
  decidePush(updates, pusher, remote, options).map(({ kind, reason }) => reason ?? kind);

test.each([
  [update("new"), "create"],
  [update("mine", a), "update"],
  [update("bound", a), "update"],
  [update("unheard", a), "update"],
  [update("unheard", b), "not this thread's branch"],
  [update("theirs", a), "not this thread's branch"],
  [update("theirs"), "not this thread's branch"],
  [update("unfetched", a), "not this thread's branch"],
  [update("mine"), "fetch it first"],
  [update("mine", b), "fetch it first"],
  [update("main", a), "default branch"],
  [update("Main"), "letter case"],
  [update("mine", a, null), "cannot delete"],
  [{ ref: "refs/tags/v1", from: null, to: b }, "tags"],
  [{ ref: "refs/for/main", from: null, to: b }, "only branches"],
  [{ ref: "HEAD", from: a, to: b }, "only branches"],
])("%j: %s", (asked, expected) => {
  expect(outcomes([asked])[0]).toContain(expected);
});

test("a former default branch is not a thread's, if nobody named it", () => {
  expect(outcomes([update("bound", a)], { ...thread, boundBy: "default" })[0]).toContain(
    "not this",
  );
});

test("a name is refused if git refuses it, or would read it as something else", () => {
  const isAllowed = (name) => outcomes([update(name)])[0] === "create";
  const names =
    "a/b|fix-é|a.b|a@b|a'$x|a..b|a b|a:b|a*|.a|a/.b|a/|a//b|a.|a.lock|a.lock/b|a@{1}|a\\b|a^|a\tb|";
  for (const name of names.split("|")) {
    const { status } = spawnSync("git", ["check-ref-format", `refs/heads/${name}`]);
    expect(isAllowed(name), name).toBe(status === 0);
  }
  expect(["HEAD", "-f", "@", a, "refs/heads/main", "x".repeat(300)].filter(isAllowed)).toEqual([]);
});

test("one refusal stops the other refs only of an atomic push, and a push has a bound", () => {
  const mixed = [update("new"), update("main", a)];
  expect(outcomes(mixed)[0]).toBe("create");
  expect(outcomes(mixed, thread, { isAtomic: true })[0]).toContain("atomic");
  const many = Array.from({ length: 51 }, (_, index) => update(`new-${index}`));
  expect(new Set(outcomes(many))).toEqual(new Set(["push at most 50 branches at once"]));
});

test("a bearer lives only as long as its workspace and its run", () => {
  const bearers = new RunBearers(Buffer.alloc(32, 1));
  const names = { resource: "repo:acme/shop", threadKey: "job:1" };
  const binding = { ...newBinding(names), workspace: { id: "w" }, run: { id: "one", endsAt: 100 } };
  const bearer = bearers.issue(binding, "one", 0);
  expect(bearers.threadOf(bearer)).toEqual(names);
  expect(bearers.isLive(bearer, binding, 99)).toBe(true);
  expect(bearers.isLive(bearer, binding, 100)).toBe(false);
  for (const change of [
    { run: { id: "two", endsAt: 100 } },
    { run: null },
    { workspace: { id: "x" } },
    { threadKey: "job:2" },
  ]) {
    expect(bearers.isLive(bearer, { ...binding, ...change }, 0)).toBe(false);
  }
  expect(new RunBearers(Buffer.alloc(32, 2)).isLive(bearer, binding, 0)).toBe(false);

  const opens = (runId, now) => bearers.isLive(bearers.issue(binding, runId, now), binding, now);
  expect([opens("other", 0), opens("one", 100), opens(undefined, 100)]).toEqual([
    false,
    false,
    true,
  ]);
});

test("a thread's requests wait their turn, up to a bound, and hold up no other thread", async () => {
  const turnstile = new Turnstile({ running: 1, waiting: 1 });
  const ran = [];
  let release: () => void;
  const first = turnstile.run(
    "a",
    () =>
      new Promise((resolve) => {
        release = resolve;
      }),
  );
  const second = turnstile.run("a", async () => void ran.push("second"));
  await expect(turnstile.run("a", async () => {})).rejects.toMatchObject({ code: "door-busy" });
  await turnstile.run("b", async () => void ran.push("other"));
  release();
  await Promise.all([first, second]);
  expect(ran).toEqual(["other", "second"]);
});
