import { BerthError, step } from "berth-runtime/actors";
import { setup } from "xstate";

const policy = { attempts: 3, backoffMs: 100, timeoutMs: 2_000, concurrency: 2 };
const invoke = { id: "work", src: "work", input: ({ event }) => event.name, onDone: "idle" };

const machine = setup({ actors: { work: step(policy) } }).createMachine({
  initial: "idle",
  on: { start: ".working", gamble: ".gambling", stop: ".idle" },
  states: {
    idle: {},
    working: { invoke: { ...invoke, onError: "idle" } },
    // With no `onError`, a failure is parked until an operator retries it.
    gambling: { invoke },
  },
});

/** Steps that fail, overrun, ignore their signal, and are cancelled or replaced while they run. */
export const job = {
  name: "job",
  machines: { job: machine },

  play({ world, network, cluster }) {
    const { random } = world;
    const runs = [];
    for (const id of ["a", "b", "c"]) {
      world.client(`boss-${id}`, random.between(2, 4), (name) => {
        const type = random.pick(["start", "start", "start", "gamble", "stop"]);
        return network.send(name, { machine: "job", id }, { type, name });
      });
    }
    const retryParked = async ({ actors }) => {
      for (const { key } of await actors.parked()) {
        await actors.retry(key);
        world.count("parked steps retried");
      }
    };
    const operate = async () => {
      for (let waitMs = world.stormMs / 4; ; waitMs *= 2) {
        await world.outside.sleep(Math.min(waitMs, 60_000));
        await network.call("operator", retryParked, { expected: /^not-parked$/ });
      }
    };
    operate().catch(world.blame);

    const steps = (generation) => ({
      job: {
        async work(name, { key, attempt, signal }) {
          const run = { name, key, attempt, generation, signal, number: runs.length };
          runs.push(run);
          world.note(() => `${generation.name}: runs ${name} as ${key}, attempt ${attempt}`);
          checkPolicy(world, runs, run);
          const isSlow = world.strikes("step-slow", name);
          await new Promise((resolve) => {
            generation.after(random.spread(isSlow ? 20_000 : 500), resolve);
            if (random.chance(0.5)) signal.addEventListener("abort", resolve);
          });
          run.hasEnded = true;
          if (world.strikes("step-failed", name)) {
            throw random.chance(0.3) ? new BerthError("refused", name) : new Error(name);
          }
          run.counts = !signal.aborted && cluster.owner === generation;
          return run.number;
        },
      },
    });

    function check(history) {
      for (const actor of history) if (actor.machine === "job") checkResults(world, runs, actor);
    }
    return { steps, check };
  },
};

function checkPolicy(world, runs, { name, key, attempt, generation }) {
  const isOwnKey = runs.every((run) => (run.name === name) === (run.key === key));
  world.check("step-policy", isOwnKey, `${name} has no key of its own`);
  world.check("step-policy", attempt <= policy.attempts, `${name} had attempt ${attempt}`);
  const busy = runs.filter(
    (run) => run.generation === generation && !run.hasEnded && !run.signal.aborted,
  );
  world.check("step-policy", busy.length <= policy.concurrency, `${busy.length} ran at once`);
  const twins = busy.filter((run) => run.key === key);
  world.check("step-policy", twins.length === 1, `${name} ran twice at once`);
}

/** An outcome must come from a run of the step that the actor last started, and come once. */
function checkResults(world, runs, { name: actor, log }) {
  let awaited = null;
  for (const { seq, event } of log.slice(1)) {
    const message = `#${seq} of ${actor} is no outcome of ${awaited ?? "a step that it awaited"}`;
    if (event.type === "xstate.done.actor.work") {
      const run = runs[event.output];
      world.check("stale-result", run?.counts && run.name === awaited, message);
    } else if (event.type === "xstate.error.actor.work") {
      const { code, message: thrownBy } = event.error;
      const isOwn = code === "step-timeout" ? awaited : thrownBy === awaited;
      world.check("stale-result", isOwn, message);
      const isSpent = runs.some((run) => run.name === awaited && run.attempt === policy.attempts);
      world.check("step-policy", isSpent || code === "refused", `${awaited} had attempts left`);
    }
    awaited = event.type === "start" || event.type === "gamble" ? event.name : null;
  }
  world.check("stuck", !awaited, `${actor} never got an outcome of ${awaited}`);
}
