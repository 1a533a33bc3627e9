import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { unbound } from "#berth/machines/binding/decide-attach";
import { decideFate } from "#berth/machines/binding/decide-fate";
import { decideRef, needsFetch, withPushed } from "#berth/machines/binding/decide-ref";
import { decideRemoval, untilSweep } from "#berth/machines/binding/decide-removal";
import { decideStop } from "#berth/machines/binding/decide-stop";

const [minute, hour, day] = [60_000, 3_600_000, 86_400_000];
const now = 100 * day;
const policy = {
  sandboxIdleMs: 10 * minute,
  backgroundIdleMs: hour,
  cleanIdleMs: hour,
  ttlMs: 7 * day,
  retryMs: minute,
};

function tenancy({ idleMs = 0, ...rest }) {
  const fresh = { run: null, backdatedMs: 0, holdsWork: false, isAbandoned: false, policy };
  return { ...fresh, usedAt: now - idleMs, ...rest };
}

describe("a removal", () => {
  function verdict(removal, { activity = "quiet", isLost = false, ...facts }) {
    const answer = decideRemoval(removal, tenancy(facts), { activity, isLost }, now);
    if (answer.kind === "keep") return answer.failure.code;
    return answer.force ? "force" : answer.ifClean ? "if clean" : answer.kind;
  }
  const live = { id: "a", endsAt: now + 1 };
  const open = { id: "a", endsAt: null };

  test.each([
    [{ cause: "idle" }, { idleMs: hour - 1 }, "recently-used"],
    [{ cause: "idle" }, { idleMs: hour }, "if clean"],
    [{ cause: "idle" }, { idleMs: 7 * day - 1, holdsWork: true }, "holds-work"],
    [{ cause: "idle" }, { idleMs: 7 * day, holdsWork: true }, "salvage"],
    [{ cause: "idle" }, { isAbandoned: true }, "salvage"],
    [{ cause: "idle" }, { idleMs: 8 * day, run: live }, "run-held"],
    [{ cause: "idle" }, { idleMs: 8 * day, run: { id: "a", endsAt: now } }, "salvage"],
    [{ cause: "idle" }, { idleMs: 6 * day, run: open }, "run-held"],
    [{ cause: "idle" }, { backdatedMs: 8 * day, run: open }, "run-held"],
    [{ cause: "idle" }, { idleMs: 7 * day, run: open }, "salvage"],
    [{ cause: "merged" }, { idleMs: minute }, "recently-used"],
    [{ cause: "merged" }, { idleMs: 10 * minute }, "salvage"],
    [{ cause: "gone", isOrdered: true }, {}, "salvage"],
    [{ cause: "gone", isOrdered: true }, { activity: "background" }, "background-process"],
    [{ cause: "disk-pressure" }, { idleMs: minute }, "recently-used"],
    [{ cause: "disk-pressure" }, { idleMs: hour, activity: "background" }, "salvage"],
    [{ cause: "renew" }, { run: live }, "if clean"],
    [{ cause: "renew" }, { idleMs: day, activity: "background" }, "background-process"],
    [{ cause: "detach", force: false }, { activity: "background" }, "salvage"],
    [{ cause: "detach", force: false }, { activity: "unknown" }, "workspace-busy"],
    [{ cause: "detach", force: true, runId: "a" }, { activity: "busy", run: live }, "force"],
    [{ cause: "detach", force: true, runId: "b" }, { run: live }, "run-held"],
    [{ cause: "release" }, { activity: "busy", run: live }, "force"],
    [{ cause: "lost" }, { idleMs: 8 * day }, "layer-present"],
    [{ cause: "lost" }, { isLost: true, run: live }, "forget"],
  ])("%o of %o: %s", (removal, facts, expected) => {
    expect(verdict(removal, facts)).toBe(expected);
  });

  const facts = fc.record({
    idleMs: fc.nat(20 * day),
    holdsWork: fc.boolean(),
    isAbandoned: fc.boolean(),
    run: fc.constantFrom(null, open, live, { id: "a", endsAt: now - day }),
  });

  test("that nobody asked for never takes a workspace from a live or uncertain owner", () => {
    const causes = fc.constantFrom("idle", "merged", "gone", "disk-pressure", "lost");
    const owners = fc.constantFrom({ run: live }, { activity: "busy" }, { activity: "unknown" });
    fc.assert(
      fc.property(causes, facts, owners, (cause, rest, owner) => {
        const answer = verdict({ cause, isOrdered: true }, { ...rest, ...owner });
        expect(answer).toMatch(/^(run-held|workspace-busy)$/);
      }),
    );
  });

  test("by the sweep's timer comes exactly when the decision first allows it", () => {
    fc.assert(
      fc.property(facts, (rest) => {
        const waitMs = untilSweep(tenancy(rest), now);
        const at = (time) =>
          decideRemoval({ cause: "idle" }, tenancy(rest), { activity: "quiet" }, time).kind;
        expect(at(now + waitMs)).toBe("salvage");
        if (waitMs > 0) expect(at(now + waitMs - 1)).toBe("keep");
      }),
    );
  });
});

test.each([
  ["idle", "quiet", 9 * minute, "stay"],
  ["idle", "quiet", 10 * minute, "stop"],
  ["idle", "background", 10 * minute, "linger"],
  ["idle", "background", hour, "stop"],
  ["idle", "busy", day, "stay"],
  ["crowded", "quiet", 0, "stop"],
  ["crowded", "background", 0, "linger"],
  ["ordered", "background", 0, "stop"],
  ["ordered", "busy", day, "stay"],
])("a sandbox that is %s and %s after %i ms: %s", (urgency, activity, idleMs, expected) => {
  expect(decideStop(urgency, activity, idleMs, policy)).toBe(expected);
});

test.each([
  [undefined, null, "gone"],
  ["c1", null, "forge-unreachable"],
  ["c1", [], "not-merged"],
  ["c1", [{ state: "closed", headSha: "c1" }], "not-merged"],
  ["c1", [{ state: "merged", headSha: "c1" }], "merged"],
  ["c2", [{ state: "merged", headSha: "c1" }], "not-merged"],
  ["c1", ["merged", "open"].map((state) => ({ state, headSha: "c1" })), "pr-open"],
])("a branch at %s with the pull requests %j: %s", (tip, pulls, expected) => {
  expect(decideFate(tip, pulls)).toBe(expected);
});

describe("a thread's ref", () => {
  const branches = (names, areFresh = true) => ({
    defaultRef: "main",
    names: new Set(["main", ...names]),
    areFresh,
  });
  const ownBranches = [{ ref: "fix", pr: 7 }, { ref: "next" }];
  const onDefault = { ...unbound, ref: "main", boundBy: "default", ownBranches };
  const rebound = { ...onDefault, ref: "fix", rebound: { from: "main", to: "fix", pr: 7 } };
  const pr = (ref, number = 8) => ({ refHint: ref, ownPr: { ref, number } });

  test.each([
    ["named-ref", { ...onDefault, boundBy: "name" }, pr("fix"), "main"],
    ["named-ref", onDefault, { ...pr("fix"), refHint: "main" }, "main"],
    ["already-rebound", rebound, pr("next"), "fix"],
    ["branch-absent", onDefault, pr("theirs"), "main"],
    ["branch-absent", { ...onDefault, ownBranches: [{ ref: "gone" }] }, pr("gone"), "main"],
  ])("does not follow a pull request: %s", (reason, bound, request, ref) => {
    const choice = decideRef(bound, request, branches(["fix", "next", "theirs"]));
    expect(choice).toMatchObject({ ref, rebindRefused: { reason } });
  });

  test("follows its next pull request once the last one's branch is gone", () => {
    expect(decideRef(rebound, pr("next"), branches(["next"]))).toMatchObject({
      ref: "next",
      returned: { from: "fix", to: "main", pr: 7 },
      rebound: { from: "main", to: "next", pr: 8 },
    });
  });

  test("returns only from a branch of its own, and only on the word of a fetch", () => {
    const named = { ...onDefault, ref: "fix", boundBy: "name" };
    expect(needsFetch(named, {}, branches(["fix"]))).toBe(true);
    expect(decideRef(named, {}, branches([]))).toMatchObject({ ref: "main", boundBy: "default" });
    expect(decideRef(named, {}, branches([], false)).ref).toBe("fix");
    expect(decideRef({ ...named, ref: "theirs" }, {}, branches([])).ref).toBe("theirs");
    expect(needsFetch({ ...named, ref: "theirs" }, {}, branches([]))).toBe(false);
    expect(needsFetch(onDefault, {}, branches([]))).toBe(false);
  });

  test("follows a default branch that was renamed, unless it has a workspace there", () => {
    const old = { ...onDefault, ref: "master" };
    expect(decideRef(old, {}, branches([])).ref).toBe("main");
    expect(decideRef({ ...old, workspace: {} }, {}, branches([])).ref).toBe("master");
  });

  test("remembers the latest 50 branches that it pushed, each once", () => {
    const many = Array.from({ length: 60 }, (_, n) => ({ ref: `b${n}` }));
    const own = withPushed(many, [{ ref: "b20", pr: 1 }]);
    expect(own).toEqual([...many.slice(10, 20), ...many.slice(21), { ref: "b20", pr: 1 }]);
  });
});
