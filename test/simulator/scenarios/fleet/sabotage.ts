import { BerthError } from "#berth/actors/error";
import { overriding, rewriting } from "../../sabotage.ts";

const scenario = "fleet";

/** Changes the JSON in one field of each stimulus, where `change` answers anything. */
const editing = (field, change) =>
  rewriting((stimulus) => {
    const value = JSON.parse(stimulus[field] ?? "null");
    const changes = value && change(value);
    return changes ? { ...stimulus, [field]: JSON.stringify({ ...value, ...changes }) } : stimulus;
  });

/** Ways to break the server's machines, at the runtime's ports or in the runner. */
export const fleetSabotages = {
  "a failed salvage counts as done": {
    scenario,
    invariant: "unsalvaged",
    runner({ workspaces }) {
      workspaces.salvage = () => Promise.reject(new BerthError("salvage-failed", "No room."));
    },
    evaluator: rewriting((stimulus) =>
      stimulus.failure?.code === "salvage-failed"
        ? { ...stimulus, failure: undefined, output: "null" }
        : stimulus,
    ),
  },

  "a layer that is there is taken for lost": {
    scenario,
    invariant: "unsalvaged",
    evaluator: editing("output", (sighting) => sighting.isLost === false && { isLost: true }),
  },

  "checkpoints go without a salvage": {
    scenario,
    invariant: "unsalvaged",
    runner({ workspaces }) {
      const { salvage } = workspaces;
      workspaces.salvage = async (release, job) =>
        release.checkpoint ? null : salvage(release, job);
    },
  },

  "a run counts as over when it is idle": {
    scenario,
    invariant: "live-owner",
    evaluator: editing("output", ({ policy }) => policy && { policy: { ...policy, ttlMs: 0 } }),
  },

  "a resident is removed without a look at its threads": {
    scenario,
    invariant: "pruned",
    store: (store) =>
      overriding(store, {
        list: async (query) => (query.machine === "binding" ? [] : store.list(query)),
      }),
  },

  "the registry is told of a larger cap": {
    scenario,
    invariant: "cap",
    evaluator: editing("event", ({ type }) => type === "apply" && { cap: 99 }),
  },

  "a resident that keeps failing may rebuild without end": {
    scenario,
    invariant: "rebuilds",
    runner({ provisioner }, world) {
      const { plan } = provisioner;
      const failure = new BerthError("sandbox-failed", "No boot.");
      provisioner.plan = (...args) => (world.isStormy ? Promise.reject(failure) : plan(...args));
    },
    evaluator: editing(
      "event",
      ({ policy }) => policy?.rebuildsPerDay && { policy: { ...policy, rebuildsPerDay: 99 } },
    ),
  },

  "a new head is taken for the served one": {
    scenario,
    invariant: "unhealed",
    evaluator: editing("output", ({ ref, id, tool }) => ref && !id && tool === null && stale),
  },

  "a reset or an offboard leaves the files": {
    scenario,
    invariant: "leak",
    runner({ provisioner }) {
      provisioner.removeFiles = async () => {};
    },
  },
};

const stale = { sha: "c1-lock1", lockfileHash: "lock1" };
