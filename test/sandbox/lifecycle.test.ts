import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import * as fs from "node:fs";
import { createServer } from "node:http";
import { dirname, join } from "node:path";
import { text } from "node:stream/consumers";
import { describe, expect, it } from "vitest";
import { checkSandboxHost, openSandboxes, stopAllSandboxes } from "#berth/sandbox/index";
import {
  isRoot,
  launch,
  listen,
  output,
  processesIn,
  run,
  useDataFolder,
  useSandboxes,
} from "./harness.ts";

const entry = new URL("../../dist/sandbox/index.js", import.meta.url).href;

/** Runs a script with `sandboxes` open, in a server process that leads its own group. */
function startServer(folder: string, script: string, node = process.execPath) {
  const program = `
    const { openSandboxes } = await import(${JSON.stringify(entry)});
    const sandboxes = await openSandboxes({ folder: process.env.FOLDER });
    ${script}`;
  return spawn(node, ["--input-type=module", "-e", program], {
    env: { ...process.env, FOLDER: folder },
    stdio: ["ignore", "pipe", "inherit"],
    detached: true,
  });
}

const isStopped = (pid: number) => fs.readFileSync(`/proc/${pid}/stat`, "utf8").includes(") T ");

describe("a layer", () => {
  const host = useSandboxes();
  const emptySnapshot = () => fs.mkdirSync(host.newPath(), { recursive: true }) as string;

  it("has one sandbox, costs little, and leaves no process or mount when stopped", async () => {
    const { sandboxes } = host;
    const spec = { layer: host.newPath(), lowers: [emptySnapshot()] };
    const [first, second] = await Promise.all([sandboxes.wake(spec), sandboxes.wake(spec)]);
    expect([second, await sandboxes.find(spec.layer)].every((same) => same === first)).toBe(true);
    await output(first, "ls; touch /tmp/file ~/file; sleep 99 &");
    expect(processesIn(host.top)).not.toEqual([]);
    expect(fs.readFileSync("/proc/self/mountinfo", "utf8")).not.toContain(host.top);

    await Promise.all([sandboxes.stop(spec.layer), sandboxes.stop(spec.layer)]);
    expect(processesIn(host.top)).toEqual([]);
    expect(await sandboxes.find(spec.layer)).toBeUndefined();
    expect(await sandboxes.isWritten(spec.layer)).toBe(false);
    await expect(run(first, "true")).rejects.toMatchObject({ code: "sandbox-stopped" });
    const usage = execFileSync("du", ["-sk", "--exclude=work", "."], { cwd: spec.layer });
    expect(Number.parseInt(usage.toString(), 10)).toBeLessThan(200);
  });

  it("keeps files, times and results across a stop, and loses the commands that it cut short", async () => {
    const spec = { layer: host.newPath(), lowers: [emptySnapshot()] };
    let sandbox = await host.sandboxes.wake(spec);
    await run(sandbox, "echo kept | tee file /tmp/file ~/file; touch -d @1000 file; exit 4", {
      execId: "done",
    });
    const map = `import mmap, time; f = open("mapped", "w+b"); f.truncate(4); m = mmap.mmap(f.fileno(), 4)`;
    const execId = await launch(
      sandbox,
      `python3 -uc '${map}; m[:] = b"mmap"; print(); time.sleep(99)'`,
    );
    await host.sandboxes.stop(spec.layer);
    expect(await host.sandboxes.isWritten(spec.layer)).toBe(true);

    sandbox = await host.sandboxes.wake(spec);
    expect(await output(sandbox, "cat file /tmp/file ~/file mapped; stat -c %Y file")).toBe(
      "kept\nkept\nkept\nmmap1000",
    );
    expect(await run(sandbox, "", { execId: "done" })).toMatchObject({
      stdout: "kept\n",
      exitCode: 4,
    });
    await expect(run(sandbox, "", { execId })).rejects.toMatchObject({ code: "exec-lost" });
    await host.sandboxes.stop(spec.layer);
  });

  it("is suspended only while nothing runs, and its clock counts on", async () => {
    const layer = host.newPath();
    const sandbox = await host.sandboxes.wake({ layer });
    const isSuspended = () => processesIn(host.top).some(isStopped);
    await output(sandbox, "(sleep 0.7; touch late) &");
    await expect.poll(isSuspended).toBe(true);
    const before = Date.now();
    expect(Number(await output(sandbox, "rm late; date +%s%3N"))).toBeGreaterThan(before - 50);

    await expect.poll(isSuspended).toBe(true);
    await host.sandboxes.close();
    host.sandboxes = await openSandboxes({ folder: host.folder });
    expect(await (await host.sandboxes.find(layer))?.running()).toBe(0);
    await host.sandboxes.stop(layer);
  });

  it("boots again after its sandbox was killed, with every acknowledged write", async () => {
    const spec = { layer: host.newPath(), lowers: [emptySnapshot()] };
    const sandbox = await host.sandboxes.wake(spec);
    const cutShort = expect(run(sandbox, "sleep 99")).rejects.toMatchObject({ code: "exec-lost" });
    const pids = processesIn(host.top);
    await output(sandbox, "echo by command > one");
    await sandbox.write("two", Buffer.from("by call"));
    execFileSync("sh", ["-c", `kill -9 ${pids.join(" ")} 2>&-; true`]);
    await cutShort;
    await expect.poll(() => host.sandboxes.find(spec.layer)).toBeUndefined();
    expect(await output(await host.sandboxes.wake(spec), "cat one two")).toBe(
      "by command\nby call",
    );
    await host.sandboxes.stop(spec.layer);
  });

  it("is removed whatever a guest left in it, and no link is followed", async () => {
    const [layer, bystander] = [host.newPath(), emptySnapshot()];
    fs.writeFileSync(join(bystander, "file"), "", { mode: 0o400 });
    const sandbox = await host.sandboxes.wake({ layer, lowers: [emptySnapshot()] });
    const mess = 'set -e; ln -s "$BYSTANDER" link; mkdir -p a/b; touch a/b/c; chmod 0 a/b a /tmp ~';
    expect((await run(sandbox, mess, { env: { BYSTANDER: bystander } })).exitCode).toBe(0);
    await host.sandboxes.remove(layer);
    expect([fs.existsSync(layer), processesIn(host.top)]).toEqual([false, []]);
    expect(fs.statSync(join(bystander, "file")).mode & 0o777).toBe(0o400);
  });

  it("says why it cannot boot, and leaves nothing running", async () => {
    await expect(
      host.sandboxes.wake({ layer: host.newPath(), lowers: [host.newPath()] }),
    ).rejects.toMatchObject({
      code: "sandbox-failed",
      message: expect.stringMatching(/No such file|does not exist/),
    });
    expect(processesIn(host.top)).toEqual([]);
  });
});

describe("the next generation", () => {
  const { top, folder, newPath } = useDataFolder();

  it.each(["SIGKILL", "SIGINT"])(
    "adopts commands and egress after a %s to the server's group",
    async (signal) => {
      const port = await listen(createServer((_, response) => response.end("online")));
      const spec = { layer: newPath(), allowHosts: [`127.0.0.1:${port}`] };
      const command = `echo before; until [ -e go ]; do sleep 0.05; done; curl -sS 127.0.0.1:${port}`;
      const server = startServer(
        folder,
        `const sandbox = await sandboxes.wake(${JSON.stringify(spec)});
       const command = ${JSON.stringify({ command, execId: "long", timeoutMs: 50_000 })};
       for await (const event of sandbox.exec(command)) console.log(event.type);`,
      );
      await once(server.stdout, "data");
      process.kill(-(server.pid as number), signal);
      await once(server, "exit");

      const sandboxes = await openSandboxes({ folder });
      expect(await (await sandboxes.find(spec.layer))?.running()).toBe(1);
      const sandbox = await sandboxes.wake(spec);
      await sandbox.write("go", Buffer.from(""));
      expect(await run(sandbox, "echo again", { execId: "long" })).toMatchObject({
        stdout: "before\nonline",
        exitCode: 0,
      });

      await sandboxes.close();
      expect(await stopAllSandboxes({ folder })).toBe(1);
      expect(processesIn(top)).toEqual([]);
    },
  );

  it("can end sandboxes that were halfway through booting", async () => {
    const specs = JSON.stringify([newPath(), newPath(), newPath()].map((layer) => ({ layer })));
    const server = startServer(folder, `${specs}.map((spec) => sandboxes.wake(spec));`);
    const booting = () => processesIn(folder).length;
    await expect.poll(booting, { interval: 1 }).toBeGreaterThan(0);
    server.kill("SIGKILL");
    await once(server, "exit");
    expect(await stopAllSandboxes({ folder })).toBeGreaterThan(0);
    expect(processesIn(top)).toEqual([]);
    expect(await stopAllSandboxes({ folder: newPath() })).toBe(0);
  });
});

describe("the host", () => {
  const { top, folder, newPath } = useDataFolder();

  it("may keep Node in a private folder, of which a sandbox sees nothing else", async () => {
    const prefix = newPath();
    const npm = dirname(dirname(fs.realpathSync(join(dirname(process.execPath), "npm"))));
    fs.cpSync(process.execPath, join(prefix, "bin/node"));
    fs.cpSync(npm, join(prefix, "lib/node_modules/npm"), { recursive: true });
    fs.symlinkSync("../lib/node_modules/npm/bin/npm-cli.js", join(prefix, "bin/npm"));
    fs.writeFileSync(join(prefix, "bin/private"), "");
    const command = "node -p process.execPath; npm prefix -g; ls /opt/node/bin/private";
    const server = startServer(
      folder,
      `const sandbox = await sandboxes.wake(${JSON.stringify({ layer: newPath() })});
       for await (const event of sandbox.exec({ command: "${command}", execId: "1", timeoutMs: 50000 })) {
         if (event.type === "stdout") process.stdout.write(event.data);
       }
       await sandboxes.close();`,
      join(prefix, "bin/node"),
    );
    expect(await text(server.stdout)).toBe("/opt/node/bin/node\n/opt/node\n");
    await stopAllSandboxes({ folder });
  });

  it("is refused without a gVisor that is new enough", async () => {
    const old = newPath();
    fs.writeFileSync(old, "#!/bin/sh\necho runsc version 0.0~20221219.0", { mode: 0o755 });
    for (const runsc of [newPath(), "/bin/false", old]) {
      await expect(openSandboxes({ folder, runsc })).rejects.toMatchObject({
        code: "no-gvisor",
        message: expect.stringContaining("npm run setup"),
      });
    }
    const [check] = await checkSandboxHost({ folder, runsc: old });
    expect(check).toMatchObject({ status: "fail", fix: expect.stringContaining("npm run setup") });
  });

  it("passes the doctor's checks, which leave nothing behind", async () => {
    const before = fs.readdirSync(top);
    const checks = await checkSandboxHost({ folder: join(top, "not/made/yet") });
    expect(checks.map(({ name, status }) => `${name}: ${status}`)).toEqual([
      "gVisor: ok",
      `overlayfs: ${isRoot ? "ok" : "warn"}`,
      "user namespaces: ok",
      expect.stringMatching(/^sandbox limits: (ok|warn)$/),
      "rg and fd: ok",
    ]);
    expect([fs.readdirSync(top), processesIn(top)]).toEqual([before, []]);
  });
});
