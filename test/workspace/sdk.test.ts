import { execFile } from "node:child_process";
import { randomBytes } from "node:crypto";
import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { readFile } from "node:fs/promises";
import { join } from "node:path";
import { PassThrough } from "node:stream";
import { promisify } from "node:util";
import { Berth } from "berth-runtime/client";
import { afterAll, afterEach, describe, expect, test } from "vitest";
import { deno, denoEnv } from "../deno/deno.ts";
import { drop, flakyProxy, relay, swallow } from "../sdk/flaky-proxy.ts";
import { userProject } from "../sdk/user-project.ts";
import { bin, tokens } from "../support/berth.ts";
import { makeRepository, manifest, scratch } from "../support/repository.ts";
import { useBerth } from "../support/use-berth.ts";

const server = await useBerth({ env: { BERTH_SPARES: "0", BERTH_REBUILDS_PER_DAY: "0" } });
const repo = makeRepository({
  "package.json": manifest({ scripts: { test: "cat deps/a out; exit 3" } }),
  ".gitignore": "deps/\nout\n",
});
const resource = await server.onboard(repo.path, {
  resource: "repo:acme/shop",
  commands: {
    install: "test ! -e broken && mkdir -p deps && echo a >deps/a",
    build: "echo b >out",
  },
});

const proxy = await flakyProxy(server.url);
afterAll(proxy.close);
const notices = [];
const berth = new Berth({
  url: proxy.url,
  token: tokens.operator,
  waitMs: 240_000,
  onNotice: (notice) => notice.type !== "waiting" && notices.push(notice),
});
afterEach(() => {
  notices.length = 0;
  expect(proxy.unmet()).toEqual([]);
});

// A boot is most of a test's cost, so the tests share a thread.
const author = { name: "Ada", email: "ada@example.com" };
const ws = await berth.attach("acme/shop", { thread: "job:1", env: { STAGE: "test" }, author });
const direct = server.thread(resource, ws.thread);
const states = async () => (await ws.processes()).map(({ state }) => state);

test("the example type-checks in a user's project, and runs on Node and on Deno", async () => {
  const project = userProject(`
    import { Berth } from "berth-runtime/client";

    const berth = new Berth();
    const print = (text: string) => process.stdout.write(text);
    await using ws = await berth.attach("acme/shop", { thread: "job:42", ref: "main" });
    const { exitCode } = await ws.exec("npm test", { onStdout: print });
    console.log("exit", exitCode.toFixed());
    // @ts-expect-error
    const typo = () => ws.exec("true", { timeout: 1 });
  `);
  await project.compile();
  const env = { ...denoEnv, BERTH_URL: proxy.url, BERTH_TOKEN: tokens.operator };
  const onDeno = ["run", "--allow-net", "--allow-env", "main.ts"];
  for (const [program, args] of [
    ["node", ["main.js"]],
    [deno, onDeno],
  ]) {
    proxy.spoil("/exec/stream", relay(100));
    expect((await project.run(program, args, env)).stdout).toMatch(/\na\nb\nexit 3\n$/);
    const { threads } = await server.client.threads({ resource });
    expect(threads.find(({ threadKey }) => threadKey === "job:42").state).toBe("detached");
  }
});

describe("a command", () => {
  test("runs once and gives each byte once, however often its connection is cut", async () => {
    proxy.spoil("/exec/stream", drop, swallow(), relay(200));
    proxy.spoil("/exec/logs", relay(100_000), drop, relay(150_000));
    const seen = { stdout: "", stderr: "" };
    const result = await ws.exec("echo >>once; seq -f '%g ✓' 30000; seq 3 >&2; exit 7", {
      onStdout: (text) => (seen.stdout += text),
      onStderr: (text) => (seen.stderr += text),
    });
    const lines = Array.from({ length: 30_000 }, (_, index) => `${index + 1} ✓\n`);
    expect(seen).toEqual({ stdout: lines.join(""), stderr: "1\n2\n3\n" });
    expect(result).toMatchObject({ exitCode: 7, truncated: true, stderr: "1\n2\n3\n" });
    expect(result.stdout).toMatch(/^1 ✓\n.*30000 ✓\n$/s);
    expect(await direct.sh("wc -l <once")).toBe("1");
  });

  test("is resumed by the CLI too", async () => {
    proxy.spoil("/exec/stream", swallow(), relay(200));
    const env = { ...server.env, BERTH_URL: proxy.url, BERTH_TOKEN: tokens.admin };
    const args = [bin, "exec", resource, "--thread", ws.thread, "--", "seq 500 | tee -a counted"];
    const { stdout } = await promisify(execFile)("node", args, { env });
    expect(stdout.split("\n")).toHaveLength(501);
    expect(await ws.files.read("counted")).toBe(stdout);
  });

  test("outlives a killed server, and calls made meanwhile wait for the next", async () => {
    let restarted: Promise<unknown> | undefined;
    const restart = async () => {
      await server.kill();
      await Promise.all([ws.files.write("go", "after\n"), server.start()]);
    };
    const script = "echo before; until [ -s go ]; do sleep 0.2; done; cat go";
    const result = await ws.exec(script, {
      onStdout() {
        restarted ??= restart();
      },
    });
    await restarted;
    expect(result).toMatchObject({ exitCode: 0, stdout: "before\nafter\n" });
  });

  test("gets long input once, and the workspace's variables and identity", async () => {
    proxy.spoil("/exec/stdin", swallow(), drop);
    const script = "wc -c; echo $STAGE $MORE; git var GIT_AUTHOR_IDENT";
    const { stdout } = await ws.exec(script, { stdin: randomBytes(600_000), env: { MORE: "1" } });
    expect(stdout).toMatch(/^600000\ntest 1\nAda <ada@example.com>/);
  });

  test("lets go of an input that has not ended", async () => {
    const stdin = new PassThrough();
    stdin.write("line\n");
    expect((await ws.exec("head -1", { stdin })).stdout).toBe("line\n");
    expect(stdin.destroyed).toBe(true);
  });

  test("is killed when its caller aborts, or a handler throws", async () => {
    const controller = new AbortController();
    const onStdout = () => controller.abort("enough");
    const script = "echo; sleep 600";
    await expect(ws.exec(script, { onStdout, signal: controller.signal })).rejects.toBe("enough");
    await expect(ws.exec(script, { onStdout: () => Promise.reject("no") })).rejects.toBe("no");
    await expect.poll(states).not.toContain("running");
  });

  test("in the background is awaited, fed, found by its id and killed", async () => {
    proxy.spoil("/exec/start", swallow());
    const cat = await ws.spawn("echo ready on 3000; cat", { stdin: true });
    expect(await cat.waitFor(/on \d+/)).toBe("on 3000");
    await Promise.all([cat.write("one "), cat.write("two ")]);
    const again = ws.command(cat.id);
    expect((await again.logs()).exitCode).toBeUndefined();
    await again.write("thr");
    await cat.write("ee");
    await again.end();
    expect(await cat.wait()).toMatchObject({ exitCode: 0, stdout: "ready on 3000\none two three" });
    await expect(cat.waitFor("never")).rejects.toMatchObject({ code: "not-printed" });

    const shell = await ws.spawn("read; stty size; sleep 600", {
      terminal: { columns: 80, rows: 24 },
    });
    await shell.resize({ columns: 100, rows: 30 });
    await shell.write("\r");
    await shell.waitFor("30 100");
    await shell[Symbol.asyncDispose]();
    expect((await shell.wait()).exitCode).toBe(137);
  });
});

test("files of any size and whole folders go in and out", async () => {
  const { files } = ws;
  const bytes = randomBytes(700_000);
  proxy.spoil("/files/upload", drop);
  await files.write("big/data", bytes);
  proxy.spoil("/files/download", relay(100_000));
  expect(bytes.equals(await files.readBytes("big/data"))).toBe(true);

  const local = scratch();
  mkdirSync(join(local, "in/sub"), { recursive: true });
  writeFileSync(join(local, "in/sub/a.txt"), "\uFEFFä\n");
  await files.upload(join(local, "in"), "copy");
  expect(await files.read("copy/sub/a.txt")).toBe("\uFEFFä\n");
  await expect(files.read("big/data")).rejects.toMatchObject({ code: "not-text" });

  proxy.spoil("/files/move", swallow());
  await expect(files.move("big/data", "copy/data")).rejects.toMatchObject({
    code: "connection-lost",
  });
  await files.download("copy", join(local, "out"));
  expect(bytes.equals(readFileSync(join(local, "out/data")))).toBe(true);
  proxy.spoil("/files/download", relay(100_000));
  const pipe = join(local, "pipe");
  await promisify(execFile)("mkfifo", [pipe]);
  const piped = readFile(pipe);
  await expect(files.download("copy/data", pipe)).rejects.toMatchObject({
    code: "connection-lost",
  });
  expect((await piped).length).toBeLessThanOrEqual(100_000);
  expect((await files.list("copy")).map(({ path }) => path)).toEqual(["copy/data", "copy/sub"]);

  const changes = await files.watch("copy");
  await files.remove("copy/data");
  for await (const change of changes) if (change.type === "removed") break;
  expect([await files.exists("copy/data"), await files.exists("copy")]).toEqual([false, true]);
  expect(await ws.diff()).toContain("+++ b/copy/sub/a.txt");

  await files.write("latin1.txt", Buffer.from("é\n", "latin1"));
  await expect(ws.diff()).rejects.toMatchObject({ code: "not-text" });
  expect((await ws.diffBytes()).toString("latin1")).toContain("\n+é\n");
});

test("a preview leads to a server in the workspace", async () => {
  const script = `require("http").createServer((_, out) => out.end("hi")).listen(3000, () => console.log("up"))`;
  const site = await ws.spawn(`node -e '${script}'`);
  await site.waitFor("up");
  const { url, token } = await ws.preview(3000);
  const headers = { "x-berth-preview-host": new URL(url).host, authorization: `Bearer ${token}` };
  expect(await (await fetch(server.url, { headers })).text()).toBe("hi");
  expect(await ws.hardStop()).toEqual({ killed: 1 });
});

test("a checkpoint, a rollback and a fork each happen once, though their answers are lost", async () => {
  for (const path of ["/checkpoints/create", "/checkpoints/rollback", "/fork"]) {
    proxy.spoil(path, swallow());
  }
  await ws.files.write("plan", "one");
  const saved = await ws.checkpoints.create();
  await ws.files.write("plan", "two");
  const { undo } = await ws.checkpoints.rollback(saved);
  expect((await ws.checkpoints.list()).map(({ id }) => id)).toEqual([saved.id, undo]);

  const forks = await ws.fork(1, { from: undo });
  expect([await ws.files.read("plan"), await forks[0].files.read("plan")]).toEqual(["one", "two"]);
  await forks[Symbol.asyncDispose]();
  expect(notices).toMatchObject([{ type: "salvaged", salvaged: expect.any(String) }]);
  await expect(forks[0].exec("true")).rejects.toMatchObject({ code: "detached" });
  for (const key of [saved, undo]) await ws.checkpoints.remove(key);
});

describe("a workspace that is gone", () => {
  test("comes back with its work, by one attach for all the calls that miss it", async () => {
    await ws.files.write("work", "kept");
    await server.client.debug({ op: "backdate-thread", ...direct.call, days: 30 });
    await server.client.debug({ op: "sweep-now", resource });
    const [{ stdout }, text] = await Promise.all([ws.exec("cat work"), ws.files.read("work")]);
    expect([stdout, text]).toEqual(["kept", "kept"]);
    expect(notices).toMatchObject([{ type: "reattached" }]);
  });

  test("under a command that may have run is no reason to run it again", async () => {
    proxy.spoil("/exec/stream", swallow(direct.detach));
    await expect(ws.exec("echo >>twice")).rejects.toMatchObject({ code: "exec-lost" });
    expect((await ws.exec("wc -l <twice")).stdout).toBe("1\n");
  });

  test("and replaced leaves its successor alone", async () => {
    const replace = () => direct.attach({ runId: "next" });
    proxy.spoil("/exec/stream", swallow(replace));
    await expect(ws.exec("touch stray")).rejects.toMatchObject({ code: "exec-lost" });
    await expect(ws.exec("touch stray")).rejects.toMatchObject({ code: "workspace-replaced" });
    await ws[Symbol.asyncDispose]();
    expect(await direct.sh("git status --short")).toBe("");
  });
});

describe("while the resident is down", () => {
  test("a thread gets a cold workspace, and is told", async () => {
    await server.client.debug({ op: "force-down", resource });
    await server.settled(resource);
    await expect(berth.attach("acme/shop", { cold: false })).rejects.toMatchObject({
      code: "not-serving",
    });
    const sha = repo.commit({ "new.txt": "new\n" });
    const cold = await berth.attach("acme/shop");
    expect(cold.cold).toBe(true);
    expect(cold.info).toMatchObject({ ref: "main", sha, built: false, deps: "reconcile" });
    expect(notices).toMatchObject([{ type: "cold", message: expect.stringContaining("down") }]);
    const { stdout } = await cold.exec("cat deps/a; ls; git status --short; echo work >work");
    expect(stdout).toBe("a\ndeps\nnew.txt\npackage.json\n");
    proxy.spoil("/detach", swallow());
    const { salvaged } = await cold.detach();
    const restored = await berth.attach("acme/shop", { restore: salvaged });
    expect(await restored.files.read("work")).toBe("work\n");
  });

  test("a broken install keeps no thread out, and a clean one is warm after the rebuild", async () => {
    repo.commitOn("broken", { broken: "" });
    const thread = "job:mend";
    for (const _ of ["made", "kept"]) {
      const mending = await berth.attach("acme/shop", { thread, ref: "broken" });
      expect(mending.info).toMatchObject({ deps: "none", installError: expect.any(String) });
      expect(await mending.files.exists("broken")).toBe(true);
    }
    await berth.attach("acme/shop", { thread, ref: "main" });
    await server.client.rebuild({ resource });
    await server.settled(resource);
    const warm = await berth.attach("acme/shop", { thread });
    expect([warm.cold, await warm.files.read("out")]).toEqual([false, "b\n"]);
  });
});
