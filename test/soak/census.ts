import { execFileSync } from "node:child_process";
import { readdirSync, readFileSync, readlinkSync } from "node:fs";
import { join } from "node:path";
import { findOwnGroup } from "#berth/sandbox/limits/own-group";
import { liveProcesses } from "../chaos/processes.ts";

/** Each kind of thing, with a line for each one of it, so that a failure can say what is left. */
export type Things = Record<"processes" | "mounts" | "control groups" | "open files", string[]>;

/** By each name at the top of the data folder. */
export type Disk = Record<string, { entries: number; bytes: number }>;

/** What a process or group had, or nothing if it has just ended. */
function unlessGone<Item>(read: () => Item[]): Item[] {
  try {
    return read();
  } catch (error) {
    if (/^(ENOENT|ESRCH|ENODEV|EINVAL)$/.test(error.code)) return [];
    throw error;
  }
}

const linesOf = (file: string) => readFileSync(file, "utf8").split("\n").filter(Boolean);

/** Counts all that is in this PID namespace, but for what was there when it was made. */
export function startCensus() {
  const ownPids = liveProcesses().map(({ pid }) => pid);
  const ownMounts = mountsOf(process.pid);
  const earlierGroups = controlGroups();

  return (): Things => {
    const all = liveProcesses().filter(({ pid }) => !ownPids.includes(pid));
    const titleOf = (pid: number) =>
      unlessGone(() => readFileSync(`/proc/${pid}/cmdline`, "utf8").split("\0"))[0] ?? "";
    // gVisor runs guest processes in a pool of helpers, which die with its kernel.
    const isHelper = ({ parent }) =>
      titleOf(parent) === "runsc-sandbox" || all.some((one) => one.pid === parent && isHelper(one));
    const processes = all.filter((one) => !isHelper(one));
    const onHost = processes.filter(({ pid }) => !titleOf(pid).startsWith("runsc-"));
    return {
      processes: processes.map(({ pid, name }) => titleOf(pid) || name),
      mounts: [...new Set([process, ...processes].flatMap(({ pid }) => mountsOf(pid)))]
        .filter((mount) => !ownMounts.includes(mount))
        .map((mount) => mount.replace(/^\d+ /, "")),
      "control groups": controlGroups().filter((group) => !earlierGroups.includes(group)),
      "open files": onHost.flatMap(({ pid, name }) => filesOf(pid).map((f) => `${name}: ${f}`)),
    };
  };
}

/** A mount's id is unique over all namespaces. */
function mountsOf(pid: number) {
  return unlessGone(() =>
    linesOf(`/proc/${pid}/mountinfo`).map((line) => {
      const fields = line.split(" ");
      return `${fields[0]} ${fields[fields.indexOf("-") + 1]} on ${fields[4]}`;
    }),
  );
}

function filesOf(pid: number) {
  return unlessGone(() => readdirSync(`/proc/${pid}/fd`))
    .flatMap((fd) => unlessGone(() => [readlinkSync(`/proc/${pid}/fd/${fd}`)]))
    .map((file) => file.replace(/:\[\d+\]$/, ""));
}

/** Berth's groups, but for those whose members are outside this namespace: another server's. */
function controlGroups() {
  const parents = [...new Set(["pids", "memory"].map((kind) => findOwnGroup(kind)?.folder))];
  const isForeign = (name: string) =>
    unlessGone(() => linesOf(join(parents[0], name, "pids.current")))[0] !== "0" &&
    unlessGone(() => linesOf(join(parents[0], name, "cgroup.procs"))).every((pid) => pid === "0");
  return parents.filter(Boolean).flatMap((parent) =>
    readdirSync(parent)
      .filter((name) => /^berth-[0-9a-f]+$/.test(name) && !isForeign(name))
      .map((name) => join(parent, name)),
  );
}

/** The lengths of files, each counted once however many links it has. No file is opened. */
export function measureDisk(data: string): Disk {
  // An ordinary user can enter overlayfs's folder of mode 000 only in a user namespace.
  const asOwner = process.getuid() === 0 ? [] : ["unshare", "--map-root-user"];
  const find = [
    "find",
    data,
    "-ignore_readdir_race",
    "-mindepth",
    "1",
    "-printf",
    "%y %i %s %P\\0",
  ];
  const [program, ...args] = [...asOwner, ...find];
  const disk: Disk = {};
  const seen = new Set<string>();
  for (const row of execFileSync(program, args, { maxBuffer: 2 ** 30 })
    .toString()
    .split("\0")) {
    const [, type, inode, size, top] = /^(\w) (\d+) (\d+) ([^/]+)/.exec(row) ?? [];
    if (!top) continue;
    const name = top.replace(/^berth\.db.*/, "berth.db");
    disk[name] ??= { entries: 0, bytes: 0 };
    disk[name].entries++;
    if (type === "f" && !seen.has(inode)) disk[name].bytes += Number(size);
    seen.add(inode);
  }
  return disk;
}
