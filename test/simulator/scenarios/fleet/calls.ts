// Each call takes a server's services. A seed plays only some of them, so that those meet often.

const newRepository = ({ random, stormMs }, resource, residents) => ({
  resource,
  url: resource,
  residents,
  worktreeTtlDays: null,
  provisioningTimeoutMs: random.pick([0.5, 6, 6, 6, 6]) * stormMs,
  edition: String(random.between(1, 1e6)),
});

/** What an admin does when threads cannot attach. */
export const revive =
  (world, resource) =>
  async ({ registry, residents }) => {
    const view = await residents.get(resource).catch(() => undefined);
    const size = world.random.pick([0, 1, 1, 1, 2]);
    if (!view) await registry.onboard(newRepository(world, resource, size), true);
    else if (view.tags.includes("down")) await residents.send(resource, { type: "rebuild" });
    const { tags } = await residents.settled(resource);
    return !tags.includes("down");
  };

export function adminCalls(world, resource) {
  const { random, stormMs } = world;
  const size = () => random.pick([0, 1, 1, 2]);
  const send = (event) => (server) => server.residents.send(resource, event);
  return {
    onboard: ({ registry }) =>
      registry.onboard(newRepository(world, resource, size()), random.chance(0.7)),
    async reconfigure({ registry, upkeep }) {
      const change = { residents: size() };
      await registry.reconfigure(resource, () => change, random.chance(0.5));
      await upkeep.reconfigure(resource);
    },
    offboard: ({ residents }) => residents.depart(resource, "offboard"),
    reset: ({ residents }) => residents.depart(resource, "reset"),
    rebuild: send({ type: "rebuild" }),
    recreate: send({ type: "recreate" }),
    forceDown: send({ type: "forceDown", failure: { code: "forced-down", message: "Down." } }),
    watchdog: ({ registry }) => registry.inspect(),
    sweep: ({ upkeep }) => upkeep.sweep(resource),
    reclaim: ({ upkeep }) => upkeep.reclaim(resource, { isOrdered: true }),
    stop: ({ upkeep }) => upkeep.stopSandboxes(resource),
    backdate: ({ upkeep }) => upkeep.backdate(resource, "t:1", 10 * stormMs),
    purge: ({ upkeep }) => upkeep.purge(resource, ""),
  };
}

/** Its writes are known by `name` and their time. */
export function threadCalls(host, thread, name) {
  const { world, cluster, salvages } = host;
  const { random, stormMs } = world;
  const { resource } = thread;
  const runId = random.pick(["r1", "r1", "r2", undefined, undefined]);
  const caller = {
    ...thread,
    runId,
    fence: random.chance(0.15) ? random.between(1, 3) : undefined,
  };

  async function run({ sandbox, leave }, generation, work) {
    const durationMs = random.spread(stormMs / 2);
    const way = random.pick(["waits", "waits", "hangs up", "forks"]);
    try {
      await generation.sleep(world.latency());
      if (cluster.owner !== generation) return;
      sandbox.start(way === "forks" ? "background" : "commands", durationMs, work);
      if (way === "waits") await generation.sleep(durationMs);
    } finally {
      leave({ mayStillRun: way === "hangs up" });
    }
  }
  const exec = async ({ bindings, generation }) =>
    run(
      await bindings.enter(caller, "command"),
      generation,
      random.chance(0.8) && `${name}@${world.elapsedMs}`,
    );

  const attach = async (server, request) => {
    await server.bindings.attach({ ...caller, ...request });
    if (random.chance(0.6)) await exec(server);
  };
  const ref = () => random.pick(["main", "main", "topic"]);
  const saved = () => [...salvages.values()].filter((salvage) => salvage.resource === resource);

  const anyCheckpoint = async ({ bindings }) =>
    random.pick(await bindings.checkpoints.list(thread))?.id;
  const checkpoint = ({ bindings }) => bindings.checkpoints.create({ ...caller, callId: name });
  const rollback = async (server) =>
    server.bindings.checkpoints.rollBack({
      ...caller,
      checkpoint: (await anyCheckpoint(server)) ?? "none",
      force: random.chance(0.5),
      discard: random.chance(0.2),
      callId: name,
    });
  const fork = async (server) =>
    server.bindings.checkpoints.fork({
      ...caller,
      into: random.pick([["t:2"], ["t:3"], ["t:3", "t:4"]]),
      checkpoint: random.chance(0.5) ? await anyCheckpoint(server) : undefined,
      callId: name,
    });

  return {
    attach: (server) => attach(server, { refHint: ref(), refByDefault: random.chance(0.3) }),
    reattach: (server) => attach(server, { runId: undefined, reuse: random.chance(0.2) }),
    follow: (server) => attach(server, { ownPr: { number: 1, ref: "topic" } }),
    /** A clean workspace follows its branch: onto the next snapshot, or ahead of it. */
    async catchUp({ bindings, residents, runner }) {
      await bindings.attach({ ...caller, refHint: "main" });
      host.of(thread).origin.push("main");
      if (random.chance(0.5)) await runner.repositories.mirror(resource).fetch();
      else await residents.refresh(resource).then(() => residents.settled(resource));
      await bindings.attach(caller);
    },
    async restore(server) {
      if (saved().length === 0) {
        await server.bindings.attach({ ...caller, refHint: ref() });
        await exec(server);
        await server.bindings.detach({ ...caller, force: true });
      }
      await attach(server, { restore: random.pick(saved())?.id });
    },
    exec,
    checkpoint,
    rollback,
    fork,
    async removeCheckpoint(server) {
      const id = await anyCheckpoint(server);
      if (host.layers.has(id)) host.forfeit(host.layers.get(id));
      await server.bindings.checkpoints.remove({ ...caller, checkpoint: id ?? "none" });
    },
    /** Work that only a checkpoint has, and then a fork. */
    async experiment(server) {
      await server.bindings.attach({ ...caller, refHint: "main" });
      for (const act of [checkpoint, exec, rollback, fork]) await act(server);
    },
    detach: ({ bindings }) =>
      bindings.detach({
        ...caller,
        force: random.chance(0.5),
        pushed: random.chance(0.3) ? [{ ref: "topic", pr: 1 }] : [],
      }),
    deadline: ({ bindings }) =>
      bindings.setDeadline({
        ...caller,
        runId: runId ?? "r1",
        remainingMs: random.spread(stormMs),
      }),
    op: ({ bindings, runner, generation }) =>
      bindings.withDisposable(resource, ref(), async (workspace) =>
        run(await runner.gate.enter(workspace), generation),
      ),
  };
}
