import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { createGroups, findBreach, groupsOf } from "#berth/sandbox/limits/control-groups";
import { prepareGroupParents } from "#berth/sandbox/limits/group-parents";
import { fullest, readMemoryBounds } from "#berth/sandbox/limits/host-memory";
import { findOwnGroup } from "#berth/sandbox/limits/own-group";
import { scratch } from "../support/repository.ts";

/** A folder of plain files stands in for a control group. */
function group(folder: string, files: Record<string, unknown>) {
  mkdirSync(folder, { recursive: true });
  for (const [name, text] of Object.entries(files)) writeFileSync(join(folder, name), `${text}\n`);
  return folder;
}

const read = (...path: string[]) => readFileSync(join(...path), "utf8");

test("the server's group is found on v2, on a hybrid host and in a container", () => {
  const v2 = "30 24 0:26 / /cg/unified rw shared:4 - cgroup2 cgroup2 rw,nsdelegate";
  const v1 = (root: string) => `31 24 0:27 ${root} /cg/memory rw - cgroup cgroup rw,memory`;
  const found = [
    findOwnGroup("memory", "0::/a.slice/b", v2),
    findOwnGroup("memory", "4:memory:/a\n0::/b", `${v2}\n${v1("/")}`),
    findOwnGroup("memory", "4:memory:/docker/1", v1("/docker/1")),
    findOwnGroup("pids", "4:memory:/a", v1("/")),
  ];
  expect(found.map((place) => place && `${place.version} ${place.folder}`)).toEqual([
    "2 /cg/unified/a.slice/b",
    "1 /cg/memory/a",
    "1 /cg/memory",
    undefined,
  ]);
});

test.each([
  [1, "memory.limit_in_bytes", "memory.usage_in_bytes", "total_", "9223372036854771712"],
  [2, "memory.max", "memory.current", "", "max"],
] as const)(
  "memory on v%i is the fullest bound, less its cache",
  (version, max, use, total, none) => {
    const mount = scratch();
    const stat = `${total}inactive_file 200\n${total}active_file 100`;
    group(join(mount, "a"), { [max]: 1000, [use]: 900, "memory.stat": stat });
    const own = { version, mount, folder: group(join(mount, "a/b"), { [max]: none, [use]: 5 }) };
    const withFree = (kb: number) =>
      fullest(readMemoryBounds(own, `MemTotal: 100 kB\nMemAvailable: ${kb} kB`));
    expect(withFree(50)).toEqual({ usedBytes: 600, totalBytes: 1000 });
    expect(withFree(10)).toEqual({ usedBytes: 90 * 1024, totalBytes: 100 * 1024 });
  },
);

function v2Service(files = {}, { isDelegated = true, leaf = "" } = {}) {
  const mount = scratch();
  const folder = group(join(mount, "berth.service"), {
    "cgroup.type": "domain",
    "cgroup.controllers": "cpu memory pids",
    "cgroup.procs": process.pid,
    ...files,
  });
  const own = { version: 2 as const, mount, folder: group(join(folder, leaf), {}) };
  return { folder, parents: prepareGroupParents([own, own], () => isDelegated) };
}

test("on v2 the server moves to a leaf, and its sandboxes get bounded groups beside it", () => {
  const { folder, parents } = v2Service();
  expect(read(folder, "berth-server/cgroup.procs")).toBe(String(process.pid));
  expect(read(folder, "cgroup.subtree_control")).toBe("+memory +pids");

  const bundle = group(join(scratch(), "id"), {});
  const made = group(join(folder, "berth-id"), { "memory.max": "max", "pids.max": "max" });
  const limits = { sandboxMemoryMb: 400, sandboxProcesses: 16, sandboxDiskMb: 1, diskReserveMb: 0 };
  createGroups(parents, bundle, limits);
  expect(groupsOf(bundle)).toEqual([made]);
  expect([read(made, "memory.max"), read(made, "pids.max")]).toEqual([`${1012 * 2 ** 20}`, "640"]);
  expect(findBreach([group(made, { "memory.events": "oom 1\noom_kill 0" })])).toBeUndefined();
  expect(findBreach([group(made, { "memory.events": "oom 1\noom_kill 3" })])).toBe("memory");

  const next = v2Service({ "cgroup.procs": "" }, { leaf: "berth-server" });
  expect(next.parents.places).toMatchObject([{ folder: next.folder }]);
});

test("a v2 group that is not the server's to change is left alone", () => {
  const refused = {
    shared: v2Service({ "cgroup.procs": `${process.ppid}\n${process.pid}` }),
    controllers: v2Service({ "cgroup.controllers": "pids" }),
    delegated: v2Service({}, { isDelegated: false }),
  };
  for (const [word, { folder, parents }] of Object.entries(refused)) {
    expect(parents).toEqual({ places: [], obstacle: expect.stringContaining(word) });
    expect(() => read(folder, "cgroup.subtree_control")).toThrow("ENOENT");
  }
});
