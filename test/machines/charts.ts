import { newWorkspace } from "#berth/machines/binding/context";
import { machines } from "#berth/machines/index";
import { snapshotBuild } from "#berth/machines/snapshot-build";

// For each machine: the events to try, the ways that each step may end besides a plain failure,
// and the `essence` of a context, which keeps apart the states that the search must not merge.

const resource = "repo:a/b";
const repository = { resource, residents: 1, provisioningTimeoutMs: 9_000, edition: "1" };
const planAt = (sha) => ({ ref: "main", sha, lockfileHash: sha, commands: {}, tool: null });
const snapshotAt = (sha) => ({ ...planAt(sha), id: `built-${sha}`, lowers: [sha] });

const outputs = (...values) => values.map((output) => ({ output }));
const failure = (code) => ({ code, message: "It failed." });
const plain = (...types) => types.map((type) => ({ type }));

const policy = {
  refreshIntervalMs: 7_000,
  slowRefreshIntervalMs: 20_000,
  residentIdleMs: 11_000,
  keptSnapshots: 2,
  slowAfterFailures: 3,
  retryDelayMs: 1_000,
  recreateAfterFailures: 2,
  downAfterFailures: 3,
  rebuildsPerDay: 2,
  residentStepDeadlineMs: 5_000,
};

const registry = {
  machine: machines.registry,
  id: "fleet",
  input: { watchdogIntervalMs: 5_000 },
  events: () => [
    { type: "apply", repository, policy, isNew: true, cap: 1, eviction: null },
    { type: "vacate", resource },
    { type: "configure", watchdogIntervalMs: 1_000 },
    { type: "inspect" },
  ],
  outcomes: () => ({ inspect: outputs(["A finding."]) }),
  essence: ({ slots }) => slots,
};

const built = (snapshot) => ({
  prepareBase: outputs({ name: "base", isAll: false }, { name: "base", isAll: true }),
  prepareDependencies: outputs(["dependencies", "base"]),
  checkOutCommit: [{}],
  runBuild: [{}, { error: failure("exec-lost") }],
  sealBuild: outputs(snapshot),
});

const build = {
  machine: snapshotBuild,
  id: resource,
  input: { repository, plan: planAt("c1"), current: null },
  events: () => [],
  outcomes: () => built(snapshotAt("c1")),
  essence: ({ restarts }) => restarts,
};

const resident = {
  machine: machines.resident,
  id: resource,
  events: () => [
    { type: "register", repository, policy, revision: 1 },
    { type: "register", repository: { ...repository, residents: 0 }, policy, revision: 1 },
    { type: "forceDown", failure: failure("forced-down") },
    ...plain("offboard", "evict", "reset", "rebuild", "refresh", "recreate"),
    ...plain("used", "demand", "lost", "vacated"),
  ],
  outcomes: ({ plan }) => ({
    fetchHead: outputs(planAt("c1"), planAt("c2")),
    checkSnapshot: outputs(true, false),
    snapshotBuild: outputs(
      { snapshot: snapshotAt(plan?.sha) },
      { failure: failure("build-failed") },
    ),
    restoreSnapshot: [{}, { error: failure("no-archive") }],
    releaseThreads: outputs([]),
  }),
  essence: ({ repository }) => repository?.residents === 0,
  /** The model takes the child machine for one step. The runtime runs it. */
  expand(move) {
    if (move.step !== "snapshotBuild") return [move];
    const { snapshot, failure: error = move.error } = move.output ?? {};
    if (error) return [{ step: "prepareBase", error }];
    return Object.entries(built(snapshot)).map(([step, [outcome]]) => ({ step, ...outcome }));
  },
};

const tenancy = {
  sandboxIdleMs: 1_000,
  backgroundIdleMs: 2_000,
  cleanIdleMs: 3_000,
  ttlMs: 8_000,
  retryMs: 500,
};
const news = { usedAt: null, policy: tenancy };

const attach = ({ workspace }, request, sha, snapshot = snapshotAt("c1")) => ({
  type: "attach",
  id: "w1",
  found: workspace?.id ?? null,
  request,
  choice: null,
  target: { ref: "main", sha },
  resident: 1,
  defaultRef: "main",
  serving: { repository, snapshot },
  policy: tenancy,
});

const fork = {
  seed: "op-1",
  workspace: newWorkspace("w0", { repository, snapshot: snapshotAt("c1") }),
};

const binding = {
  machine: machines.binding,
  id: `${resource} t:1`,
  input: { resource, threadKey: "t:1" },
  events: (context) => [
    attach(context, { refHint: "main" }, "c1"),
    attach(context, { refHint: "main" }, "c2"),
    attach(context, { refHint: "main" }, "c2", snapshotAt("c2")),
    attach(context, { reuse: true }, "c1"),
    attach(context, { restore: "s1" }, "c1"),
    ...(context.workspace ? [] : [{ ...attach(context, {}, "c1"), serving: null, fork }]),
    { type: "checkpoint", id: "k1", maxCheckpoints: 1 },
    { type: "rollback", id: "k2", checkpoint: "k1", maxCheckpoints: 2 },
    { type: "removeCheckpoint", checkpoint: "k1" },
    { type: "detach", force: false, pushed: [] },
    { type: "evict", workspaceId: "w1", removal: { cause: "release" } },
    { type: "rest", urgency: "ordered" },
    ...plain("wake", "purge", "interrupt"),
  ],
  outcomes() {
    const moved = { ref: "main", sha: "c2", recipe: planAt("c2") };
    const sighting = (activity, isLost) => ({ ...news, activity, isLost });
    return {
      checkOut: outputs(moved),
      advance: outputs(moved, null),
      install: outputs({ recipe: planAt("c2"), lowers: ["c2"] }),
      copyLayer: outputs({ bytes: 1 }),
      salvageCheckpoints: outputs(["k1"]),
      stopSandbox: outputs(
        ...["stop", "stay", "linger"].map((decision) => ({ ...news, decision })),
      ),
      inspect: outputs(sighting("quiet", false), sighting("busy", false), sighting("quiet", true)),
      salvage: [...outputs(null, { id: "s1" }), { error: failure("holds-work") }],
    };
  },
  essence: ({ call, checkpoints }) => [
    checkpoints.length > 0,
    call && [call.type, call.request, call.target, call.serving?.snapshot.id],
  ],
};

export const charts = { registry, resident, snapshotBuild: build, binding };
