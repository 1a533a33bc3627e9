import { spawnSync } from "node:child_process";
import * as fs from "node:fs";
import { join } from "node:path";
import { beforeAll, describe, expect, it } from "vitest";
import type { Sandbox } from "#berth/sandbox/index";
import { groupsOf } from "#berth/sandbox/limits/control-groups";
import { prepareGroupParents } from "#berth/sandbox/limits/group-parents";
import { collect, launch, output, processesIn, run, useSandboxes } from "./harness.ts";

const limits = { sandboxMemoryMb: 160, sandboxProcesses: 24, sandboxDiskMb: 20 };
const hog = `perl -e 'push @all, "x" x 4e6 while 1'`;

const kill = (pid: number) => spawnSync("sh", ["-c", `kill -9 ${pid}`]);

describe("a sandbox with limits", () => {
  const host = useSandboxes(undefined, limits);
  const layer = host.newPath();
  let sandbox: Sandbox;
  beforeAll(async () => {
    sandbox = await host.sandboxes.wake({ layer });
    await output(sandbox, "echo kept > work");
  });

  const killedAt = (setting: keyof typeof limits) => ({
    exitCode: 137,
    stderr: expect.stringMatching(new RegExp(`killed.* of ${limits[setting]} .*${setting}\\.\\n$`)),
  });

  it("loses only the command that takes its memory, and tells of one in the background", async () => {
    const bystander = await launch(sandbox, "echo; exec sleep 99");
    expect(await run(sandbox, hog, { execId: "hog" })).toMatchObject(killedAt("sandboxMemoryMb"));
    const replayed = await run(sandbox, "", { execId: "hog" });
    expect(replayed).toMatchObject(killedAt("sandboxMemoryMb"));
    const from = { stdout: 0, stderr: Buffer.byteLength(replayed.stderr) };
    const resumed = await collect(sandbox.processes.events("hog", { from }));
    expect(resumed.map(({ type }) => type)).toEqual(["started", "exit"]);
    expect(await sandbox.running()).toBe(1);
    await sandbox.kill(bystander);

    await output(sandbox, `(sleep 0.3; ${hog}) &`);
    await expect.poll(() => host.sandboxes.isQuiet(layer)).toBe(true);
    expect(await run(sandbox, "cat work")).toMatchObject({
      stdout: "kept\n",
      stderr: expect.stringMatching(/background process was killed.*sandboxMemoryMb/),
      exitCode: 0,
    });
  });

  it("survives a fork bomb", async () => {
    const bomb = "perl -e 'fork while 1'";
    expect(await run(sandbox, bomb)).toMatchObject(killedAt("sandboxProcesses"));
    expect(await output(sandbox, "cat work")).toBe("kept");
  });

  it("stops a command that fills its disk, also through a deleted file, and lets it clean up", async () => {
    const fill = "while :; do dd if=/dev/zero bs=8M count=1 status=none; sleep 0.02; done";
    const unnamed = await run(sandbox, `exec >gone; rm gone; ${fill}`);
    expect(unnamed).toMatchObject(killedAt("sandboxDiskMb"));
    expect(await run(sandbox, `${fill} >/tmp/big`)).toMatchObject(killedAt("sandboxDiskMb"));

    const write = "dd if=/dev/zero of=/tmp/more bs=17M count=1";
    const refused = await run(sandbox, `${write} || { rm /tmp/more; exit 1; }`);
    expect(refused.exitCode).not.toBe(0);
    expect(refused.stderr).toContain("sandboxDiskMb");
    expect(await run(sandbox, write, { ignoresDiskLimit: true })).toMatchObject({ exitCode: 0 });

    const cleanUp = await run(sandbox, "sleep 0.15; rm /tmp/big /tmp/more; cat work");
    expect(cleanUp).toMatchObject({ stdout: "kept\n", stderr: "", exitCode: 0 });
    expect((await run(sandbox, "fallocate -l 1G huge")).stderr).toContain("not supported");
    expect(await output(sandbox, `${write}; fallocate -l 1M small; stat -c %s small`)).toBe(
      "1048576",
    );
  });

  it("is listed, and once dead is cleared by an audit, with its control groups", async () => {
    const running = join(host.folder, "running");
    const groups = groupsOf(join(running, fs.readdirSync(running)[0]));
    expect(groups.filter(fs.existsSync)).toHaveLength(prepareGroupParents().places.length);
    for (const group of groups) {
      const members = fs.readFileSync(join(group, "cgroup.procs"), "utf8").split("\n").map(Number);
      expect(members).toEqual(expect.arrayContaining(processesIn(host.top)));
    }
    const [listed] = await host.sandboxes.list();
    expect(listed.layer).toBe(layer);
    expect(listed.memoryBytes).toBeGreaterThan(10e6);
    expect((await host.sandboxes.audit()).filter((line) => line.includes("sandbox"))).toEqual([]);

    for (const pid of processesIn(host.top)) kill(pid);
    await expect.poll(() => host.sandboxes.isRunning(layer)).toBe(false);
    fs.mkdirSync(join(running, "stray"));
    expect(await host.sandboxes.audit()).toEqual(
      expect.arrayContaining([expect.stringContaining("dead"), expect.stringContaining("stray")]),
    );
    expect([fs.readdirSync(running), groups.filter(fs.existsSync)]).toEqual([[], []]);
  });
});
