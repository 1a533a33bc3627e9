import { BerthError } from "#berth/actors/error";
import { machines } from "#berth/machines/index";
import { passing } from "../../network.ts";
import { adminCalls, revive, threadCalls } from "./calls.ts";
import { windDown } from "./ending.ts";
import { checkLogs } from "./logs.ts";
import { changeOrigin, meetMishaps } from "./mishaps.ts";
import { Host, Injected } from "./model/host.ts";
import { modelRunner } from "./model/runner.ts";
import { drawSettings, openServer } from "./server.ts";

const resources = ["repo:a/a", "repo:b/b", "repo:c/c"];

const refusals = [
  "already-onboarded|not-onboarded|not-serving|resident-cap|resident-full|(disk|memory)-pressure",
  "not-attached|needs-(ref|recreate)|stale-(fence|run)|run-held|attach-(interrupted|timeout)",
  "workspace-(busy|evicted|lost)|salvage-failed|unknown-ref|bad-request",
  "unknown-checkpoint|too-many-checkpoints|thread-exists|fork-interrupted",
  // What the model's faults come out as.
  "internal|exec-lost|(command|fetch|git|sandbox)-failed|no-archive|step-(timeout|interrupted)",
];
const expected = new RegExp(`^(${refusals.join("|")})$`);

/** The server's machines, through its own calls and step tables, over a modelled host and forge. */
export const fleet = {
  name: "fleet",
  machines: { registry: machines.registry, resident: machines.resident, binding: machines.binding },
  // An onboard and a few attaches have to fit in.
  leastStormMs: 10_000,

  play({ world, network, cluster, sabotage }) {
    const { random } = world;
    const host = new Host(world, cluster, resources);
    const settings = drawSettings(world);
    const servers = new Map();

    const call = (name, work, options) =>
      network.call(
        name,
        async (generation) =>
          work(await servers.get(generation)).catch((error) => {
            throw error instanceof Injected ? new BerthError("internal", error.message) : error;
          }),
        { expected, ...options },
      );

    /** Threads keep mostly to one repository. The others compete for its place. */
    const anyResource = () => (random.chance(0.7) ? resources[0] : random.pick(resources));
    const clients = [];
    const client = (name, times, act) => {
      clients.push(name);
      world.client(name, times, act);
    };
    /** Begins with the first of the `usual` calls. Then it mixes them with some of the others. */
    const caller = (name, times, usual, callsFor, mend) => {
      const repertoire = [...usual];
      client(name, times, async (turnName, turn) => {
        const calls = callsFor(turnName, turn);
        if (turn === 0) repertoire.push(...Object.keys(calls).filter(() => random.chance(0.4)));
        const chosen = turn === 0 ? usual[0] : random.pick(repertoire);
        for (let tries = 0; tries < 3; tries++) {
          const { code = "" } = await call(`${turnName} (${chosen})`, calls[chosen]);
          if (passing.test(code)) await world.outside.sleep(random.spread(500));
          else if (mend && tries === 0 && /^not-(serving|onboarded)$/.test(code))
            await mend(turnName);
          else return;
        }
      });
    };

    clients.push("founder");
    world.spawn("founder", async () => {
      for (let tries = 0; tries < 8; tries++) {
        if ((await call("founder", revive(world, resources[0]))).value) break;
      }
      caller("admin", random.between(0, 5), ["onboard"], (_, turn) =>
        adminCalls(world, turn === 0 ? resources[1] : anyResource()),
      );
      caller("deputy", random.between(0, 2), ["reconfigure"], () =>
        adminCalls(world, anyResource()),
      );
      // Two callers share a thread, so that their calls meet.
      for (const [name, threadKey] of Object.entries({ hal: "t:1", ida: "t:1", joe: "t:2" })) {
        const thread = { resource: name === "joe" ? anyResource() : resources[0], threadKey };
        const callsFor = (work) => threadCalls(host, thread, work);
        const mend = (turn) => random.chance(0.5) && call(turn, revive(world, thread.resource));
        const first = random.pick(["attach", "attach", "catchUp", "restore", "experiment"]);
        caller(name, random.between(2, 4), [first, "exec", "detach"], callsFor, mend);
      }
      client("world", random.between(2, 4), async (name) => {
        const resource = anyResource();
        changeOrigin(random, host.of({ resource }).origin);
        meetMishaps(host, resource);
        if (random.chance(0.6)) await call(name, ({ residents }) => residents.refresh(resource));
      });
    });

    return {
      steps(generation, started) {
        const runner = modelRunner(host, generation);
        sabotage?.runner?.(runner, world);
        const { server, steps } = openServer(host, generation, started, runner, settings);
        servers.set(generation, server);
        return steps;
      },
      windDown: () => windDown({ host, settings, call, clients }),
      isStanding: ({ kind, address }) => kind === "timer" && address.machine === "registry",
      check: (history) => checkLogs(world, history, settings),
    };
  },
};
