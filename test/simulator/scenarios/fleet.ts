import { machines } from "#berth/machines/index";
import { Bindings } from "#berth/workers/bindings";
import { Residents } from "#berth/workers/residents";
import { steps } from "#berth/workers/steps/index";
import { ModelHost } from "./model-host.ts";

const resource = "repo:a/b";
const expected =
  /^(bad-request|not-(onboarded|serving|attached)|already-onboarded|needs-.*|stale-fence|attach-interrupted|exec-lost|command-failed|internal|provisioning-timeout)$/;

/** Residents and bindings, through the server's own calls and step table, over a modelled disk. */
export const fleet = {
  name: "fleet",
  machines: { resident: machines.resident, binding: machines.binding },

  play({ world, network, cluster }) {
    const { random } = world;
    const host = new ModelHost(world, cluster);
    const servers = new Map();
    const call = (name, work) =>
      network.call(name, async (generation) => work(await servers.get(generation), generation), {
        expected,
      });

    const onboard = async ({ residents }) => {
      const provisioningTimeoutMs = random.pick([500, 60_000, 60_000, 60_000]);
      const { tags } = await residents.settled(resource);
      if (!tags.includes("serving")) await residents.onboard({ resource, provisioningTimeoutMs });
      return (await residents.settled(resource)).tags.includes("serving");
    };
    const offboard = ({ residents }) => residents.offboard(resource);
    const attach = (thread, name) => async (server, generation) => {
      const request = {
        refHint: random.pick(["main", "main", "main", "main", "topic", undefined]),
        runId: random.pick(["r1", undefined, undefined]),
        reuse: random.chance(0.1),
        restore: random.chance(0.3) ? random.pick(host.salvages) : undefined,
        fence: random.chance(0.15) ? random.between(1, 3) : undefined,
      };
      const sha = random.pick(["c1", "c2", "c3", "c4"]);
      await server.bindings.attach({ ...thread, fence: request.fence }, async (bound) => {
        const serving = await server.residents.serving(resource);
        // The server may fetch the ref here, and an offboard may begin meanwhile.
        await generation.sleep(random.spread(500));
        const target = { ref: request.refHint ?? bound?.ref ?? "main", sha };
        return { type: "attach", id: name, request, target, ...serving };
      });
      // A clean workspace follows its ref when it is attached again, and a used one stays.
      await (random.chance(0.6) ? write : attach)(thread, `${name}+`)(server, generation);
    };
    const write = (thread, name) => async (server, generation) => {
      const workspace = await server.bindings.workspace(thread);
      // A detach can begin between the binding's check and the write.
      await generation.sleep(world.latency());
      server.runner.write(workspace, name);
    };
    const detach = (thread) => (server) =>
      server.bindings.detach({ ...thread, force: random.chance(0.5) });

    const warmUp = async (name) => {
      for (let tries = 0; tries < 5; tries++) {
        const { value } = await call(name, onboard);
        if (value) return;
      }
    };
    world.spawn("admin", async () => {
      const create = ({ actors }) => actors.create({ machine: "resident", id: resource });
      while ((await network.call("admin", create)).code) await world.outside.sleep(50);
      await warmUp("admin");
      world.client("admin", random.between(0, 1), async (name) => {
        await call(name, offboard);
        await warmUp(name);
      });
      // Two callers share a thread, so that their calls meet.
      for (const [caller, threadKey] of Object.entries({ hal: "t:1", ida: "t:1", joe: "t:2" })) {
        world.client(caller, random.between(2, 4), (name, turn) => {
          const action = turn === 0 ? attach : random.pick([attach, attach, write, detach, detach]);
          return call(name, action({ resource, threadKey }, name));
        });
      }
    });

    return {
      steps(generation, started) {
        const runner = host.runnerFor(generation);
        const server = started.then((actors) => ({
          residents: new Residents(actors),
          bindings: new Bindings(actors),
          runner,
        }));
        servers.set(generation, server);
        return steps(runner, server);
      },

      check(history) {
        const held = [];
        for (const { machine, name, last } of history) {
          if (machine !== "binding" && machine !== "resident") continue;
          const isBusy =
            machine === "binding" ? !last.tags.includes("settled") : last.tags.includes("busy");
          world.check("stuck", !isBusy, `${name} rests in ${JSON.stringify(last.value)}`);
          const { workspace } = last.context;
          if (!workspace) continue;
          held.push(workspace.id);
          const isMounted =
            host.layers.has(workspace.id) && workspace.snapshot.id === host.snapshot;
          world.check("orphaned", isMounted, `${name} has lost its layer or its snapshot`);
        }
        for (const [id, work] of host.layers) {
          const isSafe = work.length === 0 || held.includes(id);
          world.check("unsalvaged", isSafe, `No binding has ${id}, which holds ${work}`);
        }
      },
    };
  },
};
