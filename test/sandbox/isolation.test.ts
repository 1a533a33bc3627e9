import { existsSync, readdirSync, readFileSync, renameSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { homedir } from "node:os";
import { join } from "node:path";
import { beforeAll, expect, it } from "vitest";
import { type Sandbox, sandboxUser } from "#berth/sandbox/index";
import { isRoot, launch, listen, output, run, useSandboxes } from "./harness.ts";

process.env.BERTH_ADMIN_TOKEN = "the-servers-secret";

const host = useSandboxes();
const snapshot = host.newPath();
let mine: Sandbox;
let theirs: Sandbox;

beforeAll(async () => {
  const layer = host.newPath();
  const builder = await host.sandboxes.wake({ layer });
  await output(
    builder,
    "git init -q; mkdir src; echo one > src/a; echo two > b; git add .; git commit -qm first",
  );
  await host.sandboxes.stop(layer);
  renameSync(join(layer, "upper"), snapshot);
  const wake = () => host.sandboxes.wake({ layer: host.newPath(), lowers: [snapshot] });
  [mine, theirs] = await Promise.all([wake(), wake()]);
});

it("runs commands without root or capabilities, and gives them the workspace", async () => {
  expect(
    await output(mine, "id -un; find /workspace ! -user berth -o ! -type l ! -perm -u+r"),
  ).toBe(sandboxUser);
  expect(await output(mine, "id -u; id -G")).not.toMatch(/^0$|\b0\b/m);
  expect(await output(mine, "grep ^Cap /proc/self/status | cut -f2 | sort -u")).toMatch(/^0+$/);
  expect(await output(mine, "git status --short")).toBe("");
  for (const path of [
    "/usr/bin/planted",
    "/etc/passwd",
    "/opt/berth/planted",
    "/run/berth/planted",
  ]) {
    expect((await run(mine, `echo >> ${path}`)).exitCode, path).toBe(1);
  }
});

it("shows no other sandbox's files or processes", async () => {
  await launch(
    theirs,
    "touch theirs /tmp/theirs ~/theirs /dev/shm/theirs; echo; exec -a their-job sleep 99",
  );
  const look =
    "ls theirs /tmp/theirs ~/theirs /dev/shm/theirs 2>&- || true; cat /proc/*/cmdline | grep -ao 'their-[j]ob' || true";
  await expect.poll(async () => (await output(theirs, look)).split("\n")).toHaveLength(5);
  expect(await output(mine, look)).toBe("");
});

it("shows no host home, no Berth data, and none of the host's configuration", async () => {
  writeFileSync(join(host.data, "token"), "secret");
  // A Python that lives in the home keeps its path, with nothing beside it.
  const python = (await run(mine, "python -c 'import sys; print(sys.prefix)'")).stdout.trim();
  const inHome = `find '${homedir()}' -path '${python}' -prune -o ! -type d -print -o -empty -print`;
  expect((await run(mine, inHome)).stdout).toBe("");
  for (const path of [host.top, process.cwd(), "/etc/shadow", "/etc/apt"]) {
    expect(existsSync(path) || !isRoot, path).toBe(true);
    expect((await run(mine, 'test -e "$PLACE"', { env: { PLACE: path } })).exitCode, path).toBe(1);
  }
  expect(
    await output(mine, "find /usr/etc /usr/local/etc -mindepth 1 2>&- || true; ls /home"),
  ).toBe("berth");
});

it("holds nothing of the server's environment", async () => {
  const { stdout } = await run(mine, "env; cat /proc/*/environ /proc/*/cmdline");
  expect(stdout).toContain("HOME=/home/berth");
  expect(stdout).not.toMatch(/the-servers-secret|VITEST|NODE_ENV/);
});

it("cannot change the snapshot", async () => {
  const sandbox = await host.sandboxes.wake({ layer: host.newPath(), lowers: [snapshot] });
  await output(sandbox, "echo changed >> b; chmod 777 b; rm -rf src .git; touch new");
  expect(readdirSync(snapshot).sort()).toEqual([".git", "b", "src"]);
  expect(readFileSync(join(snapshot, "b"), "utf8")).toBe("two\n");
  expect(await output(mine, "cat src/a b")).toBe("one\ntwo");
});

it("renames a snapshot's folder in one step under root, and by copying otherwise", async () => {
  const sandbox = await host.sandboxes.wake({ layer: host.newPath(), lowers: [snapshot] });
  const { stderr } = await run(sandbox, "git mv src lib || { mv src lib && git add -A; }");
  expect(stderr).toEqual(isRoot ? "" : expect.stringContaining("cross-device"));
  expect(await output(sandbox, "git status --short")).toBe("R  src/a -> lib/a");
});

it("cannot reach a loopback server of the host, directly or through the proxy", async () => {
  let connections = 0;
  const server = createServer((_, response) => response.end("reached")).on(
    "connection",
    () => connections++,
  );
  const port = await listen(server);
  for (const name of ["127.0.0.1", "localhost"]) {
    const url = `http://${name}:${port}/`;
    expect((await run(mine, `curl -sS --noproxy '*' ${url}`)).exitCode).toBe(7);
    expect(await output(mine, `curl -sS --noproxy '' ${url}`)).toContain("egress-denied");
    expect((await run(mine, `curl -sS --noproxy '' --proxytunnel ${url}`)).stderr).toContain("403");
  }
  expect(connections).toBe(0);
  expect(await (await fetch(`http://127.0.0.1:${port}/`)).text()).toBe("reached");
});
