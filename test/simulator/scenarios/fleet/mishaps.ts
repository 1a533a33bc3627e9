/** The faults of the forge and the host. Each that the seed has turned on may strike now. */
export function meetMishaps(host, resource) {
  const { world } = host;
  const { random, stormMs } = world;
  const { origin, trees, archives } = host.of({ resource });

  for (const fault of ["forge-down", "host-broken", "disk-full", "memory-short"]) {
    if (world.strikes(fault, "host")) host.afflict(fault, random.between(0, stormMs));
  }
  if (world.strikes("head-broken", resource)) origin.push("main", { isBroken: true });
  if (world.strikes("snapshot-lost", resource)) trees.clear();
  if (world.strikes("archive-lost", resource)) archives.clear();
  const layer = random.pick(host.claims(resource));
  if (layer && world.strikes("layer-lost", layer.id)) {
    host.forfeit(layer);
    Object.assign(layer, { isLost: true, work: [], sandbox: null });
  }
}

/** What people do at the forge. */
export function changeOrigin(random, origin) {
  random.pick([
    () => origin.push("main"),
    () => origin.push("main"),
    () => origin.push("topic"),
    () => origin.branches.delete("topic"),
    () => origin.merged.add(origin.branches.get("topic")),
  ])();
}
