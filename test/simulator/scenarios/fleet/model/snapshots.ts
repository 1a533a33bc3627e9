import { BerthError } from "#berth/actors/error";
import { isBroken, recipeAt } from "./forge.ts";

/** The runner's mirrors and forge. */
export function modelSources(host, { look }) {
  const reachForge = () => {
    if (host.suffers("forge-down")) throw new BerthError("fetch-failed", "No forge.");
  };
  const mirror = (resource) => {
    const files = host.of({ resource });
    const branches = () => {
      if (!files.mirror) throw new BerthError("git-failed", "No mirror.");
      return files.mirror;
    };
    const fetch = () => {
      branches();
      reachForge();
      files.mirror = new Map(files.origin.branches);
    };
    return {
      branches: () => look(branches),
      fetch: () => look(fetch),
      expect: () => mirror(resource),
    };
  };

  const repositories = {
    mirror,
    async resolve(repository, ref) {
      const { branches, fetch } = mirror(repository.resource ?? repository);
      if (!(await branches()).has(ref)) await fetch();
      const sha = (await branches()).get(ref);
      if (!sha) throw new BerthError("unknown-ref", ref);
      return { ref, sha };
    },
    archive: () => ({ recall: (id) => look(() => host.salvages.get(id)) }),
  };
  const forges = {
    pullRequests: (resource, ref) =>
      look(() => {
        reachForge();
        return host.of({ resource }).origin.pullRequests(ref);
      }),
  };
  return { repositories, forges };
}

/** Brings back the trees that are gone from disk. */
export function restoreTrees({ trees, archives }, lowers) {
  for (const name of lowers.filter((each) => !trees.has(each))) {
    if (!archives.has(name)) throw new BerthError("no-archive", name);
    trees.add(name);
  }
}

/** The runner's builds, trees, archives and spares. */
export function modelSnapshots(host, { hasLock, look, act }) {
  const { world } = host;
  const isWhole = (repository, { lowers }) =>
    lowers.every((name) => host.of(repository).trees.has(name));

  /** One step of a build. It answers `make`'s result. */
  const building = (name, make) => (build, job) =>
    act(name, job.signal, () => {
      if (!isWhole(build.repository, build)) throw new BerthError("exec-lost", "No trees.");
      if (host.suffers("disk-full")) throw new BerthError("disk-pressure", "No room.");
      return make?.(build, host.of(build.repository).trees, job.key);
    });
  const addTree = (trees, name) => {
    trees.add(name);
    return name;
  };

  const removing = (name, signal, work) => {
    world.check("pruned", signal, `${name} cannot be cancelled, so it may meet the next build`);
    return act(name, signal, work);
  };

  async function removeTrees(remover, { resource }, isKept) {
    const { trees, archives } = host.of({ resource });
    const names = [...new Set([...trees, ...archives])].filter((name) => !isKept(name));
    for (const name of names) for (const files of [trees, archives]) files.delete(name);
    if (names.length === 0) return;
    world.note(() => `${remover}: removes ${names}`);

    const [{ context, tags }] = await host.records("resident", resource);
    // An op has no work to keep, so it does not hold up an offboard.
    const isNeeded = ({ isReady, isDisposable, sandbox }) =>
      isDisposable ? sandbox?.commands > 0 && !tags.includes("leaving") : isReady;
    const sitters = [context.snapshot ?? [], host.claims(resource).filter(isNeeded)].flat();
    for (const { id, lowers } of sitters) {
      const isSpared = !lowers.some((name) => names.includes(name));
      world.check("pruned", isSpared, `${remover} took a tree that ${id} sits on`);
    }
  }

  const provisioner = {
    plan: (repository, { signal }) =>
      act("plan", signal, () => {
        if (host.suffers("forge-down")) throw new BerthError("fetch-failed", "No forge.");
        const files = host.of(repository);
        files.mirror = new Map(files.origin.branches);
        const sha = files.mirror.get("main");
        return { ref: "main", sha, ...recipeAt(repository, sha) };
      }),
    prepareBase: building("prepareBase", ({ current }, trees, key) => {
      const old = current?.lowers.at(-1);
      return { name: trees.has(old) ? old : addTree(trees, `base-${key}`), isAll: false };
    }),
    prepareDependencies: building("prepareDependencies", ({ plan, lowers }, trees) => [
      addTree(trees, `dependencies-${plan.lockfileHash}`),
      ...lowers,
    ]),
    checkOutCommit: building("checkOutCommit"),
    runBuild: building("runBuild", ({ plan }) => {
      if (isBroken(plan.sha)) throw new BerthError("build-failed", plan.sha);
    }),
    sealBuild: building("sealBuild", ({ plan, lowers }, trees, id) => ({
      ...plan,
      id,
      lowers: [addTree(trees, `build-${id}`), ...lowers],
    })),
    removeFiles: (repository, signal) =>
      removing("removeFiles", signal, () => {
        Object.assign(host.of(repository), { mirror: null, spares: null });
        return removeTrees("removeFiles", repository, () => false);
      }),
  };

  const snapshots = {
    isWhole: (repository, snapshot) => look(() => isWhole(repository, snapshot)),
    archive: (repository, { lowers }, { signal }) =>
      act("archive", signal, () => {
        const { trees, archives } = host.of(repository);
        for (const name of lowers) if (trees.has(name)) archives.add(name);
      }),
    restore: (repository, { lowers }, { signal }) =>
      act("restore", signal, () => restoreTrees(host.of(repository), lowers)),
    prune: (repository, keep, signal) =>
      removing("prune", signal, () => {
        const kept = [...keep, ...host.claims(repository.resource)].flatMap(({ lowers }) => lowers);
        return removeTrees("prune", repository, (name) => kept.includes(name));
      }),
  };

  return {
    provisioner,
    snapshots,
    keepSpares(repository, snapshot) {
      if (hasLock()) host.of(repository).spares = repository.residents > 0 ? snapshot.id : null;
    },
    async dropSpares(resource) {
      if (hasLock()) host.of({ resource }).spares = null;
      await look(() => {});
    },
  };
}
