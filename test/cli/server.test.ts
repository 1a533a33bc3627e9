import { spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, readFileSync, statSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";
import { afterAll, describe, expect, onTestFinished, test } from "vitest";
import { freePort, processesUsing, until } from "../support/berth.ts";
import { makeRepository, removeScratch, scratch } from "../support/repository.ts";
import { newUser, refusal, run, start } from "./shell.ts";

afterAll(removeScratch);

/** A user with no configuration, whose servers are stopped when the test ends. */
function user() {
  const env = { ...newUser(), BERTH_SPARES: "0" };
  const data = join(env.XDG_DATA_HOME, "berth");
  const berth = (...args) => run(args, { env });
  onTestFinished(() => berth("stop"));
  async function serve() {
    const server = start(["serve", "--port", "0", "--json"], { env });
    await until(() => server.output().stdout || server.child.exitCode !== null);
    const { url, error } = JSON.parse(server.output().stdout);
    expect(error).toBeUndefined();
    return { ...server, url };
  }
  const expectNothingLeft = () => expect.poll(() => processesUsing(data)).toEqual([]);
  return { env, data, berth, serve, expectNothingLeft };
}

async function listening(handle = undefined) {
  const server = createServer(handle).listen(0, "127.0.0.1");
  onTestFinished(() => server.close());
  await once(server, "listening");
  return server.address().port;
}

function bystander(program, args) {
  const child = spawn(program, args);
  onTestFinished(() => child.kill());
  return child;
}

test("a first start makes a private folder and token, which go to that server alone", async () => {
  const { env, data, berth, serve } = user();
  const { url } = await serve();
  expect(statSync(data).mode & 0o777).toBe(0o700);
  expect(statSync(join(data, "admin-token")).mode & 0o777).toBe(0o600);
  expect((await berth("repo", "list", "--json")).json().residents).toEqual([]);

  const list = (variables) => run(["repo", "list"], { env: { ...env, ...variables } });
  const requests = [];
  const other = await listening((request, response) =>
    response.end(String(requests.push(request))),
  );
  const elsewhere = await list({ BERTH_URL: `http://127.0.0.1:${other}` });
  expect(elsewhere).toMatchObject(refusal(1, /BERTH_TOKEN is not/));
  expect(requests).toEqual([]);

  const remote = { XDG_DATA_HOME: scratch(), BERTH_URL: url };
  const token = readFileSync(join(data, "admin-token"), "utf8");
  expect(await list({ ...remote, BERTH_TOKEN: token })).toMatchObject({ exitCode: 0 });
  expect(await list({ ...remote, BERTH_TOKEN: "wrong" })).toMatchObject(refusal(1, /unauthorized/));

  const second = await berth("serve", "--port", new URL(url).port);
  expect(second).toMatchObject(refusal(1, /data-in-use: .*\(pid \d+\)/));
  expect(await list({})).toMatchObject({ exitCode: 0 });
});

test("however a server ends, nothing runs after `berth stop`, and the work is kept", async () => {
  const { data, berth, serve, expectNothingLeft } = user();
  const { path } = makeRepository();
  const append = (word) => berth("exec", path, "-t", "a", "--", `echo ${word} >> log; cat log`);

  let server = await serve();
  await berth("repo", "onboard", path);
  await append("interrupt");
  server.child.kill("SIGINT");
  expect(await server.done).toMatchObject({ exitCode: 0 });
  await expectNothingLeft();

  for (const signal of ["SIGTERM", "SIGKILL"]) {
    server = await serve();
    await append(signal);
    server.child.kill(signal);
    await once(server.child, "exit");
    expect(processesUsing(data)).not.toEqual([]);
    expect((await berth("stop", "--json")).json()).toEqual({ stopped: false, data });
    await expectNothingLeft();
  }

  server = await serve();
  expect((await append("stop")).stdout).toBe("interrupt\nSIGTERM\nSIGKILL\nstop\n");
  expect((await berth("stop", "--json")).json()).toEqual({ stopped: true, data });
  expect(await server.done).toMatchObject({ exitCode: 0 });
  await expectNothingLeft();
});

test("`berth stop` spares a process that only has a dead server's pid", async () => {
  const data = scratch();
  const { pid } = bystander("sleep", ["60"]);
  writeFileSync(join(data, "server.json"), JSON.stringify({ pid, startTime: "earlier", url: "" }));
  const result = await run(["stop", "--data", data, "--json"], { env: newUser() });
  expect(result.json()).toEqual({ stopped: false, data });
  expect(readFileSync(`/proc/${pid}/status`, "utf8")).toContain("sleeping");
});

describe("a start that is refused leaves nothing running", () => {
  test.each([
    ["a taken port", async () => ["--port", String(await listening())], /port-in-use/],
    ["no gVisor", () => ["--port", "0", "--runsc", join(scratch(), "runsc")], /no-gvisor/],
    [
      "a file as its folder",
      () => ["--data", join(makeRepository().path, "README.md")],
      /data-unusable/,
    ],
  ])("with %s", async (_, flags, message) => {
    const { data, berth, expectNothingLeft } = user();
    expect(await berth("serve", ...(await flags()))).toMatchObject(refusal(1, message));
    expect(existsSync(join(data, "server.json"))).toBe(false);
    await expectNothingLeft();
  });
});

describe("berth doctor", () => {
  async function doctor(variables, ...flags) {
    const result = await run(["doctor", "--json", ...flags], {
      env: { ...newUser(), ...variables },
    });
    const checks = Object.fromEntries(result.json().checks.map((check) => [check.name, check]));
    return { exitCode: result.exitCode, ...checks };
  }
  const failed = (detail) => ({
    status: "fail",
    detail: expect.stringMatching(detail),
    fix: expect.any(String),
  });

  test("passes this host, and makes no data folder", async () => {
    const { data, berth } = user();
    const { exitCode, stdout } = await berth("doctor");
    for (const name of ["gVisor", "overlayfs", "user namespaces", "Redis", "git", "disk"]) {
      expect(stdout).toMatch(new RegExp(`^(ok|warn) +${name} `, "m"));
    }
    expect(exitCode).toBe(0);
    expect(existsSync(data)).toBe(false);
  });

  test("gives the fix for each missing program", async () => {
    expect(await doctor({ PATH: scratch() }, "--runsc", join(scratch(), "runsc"))).toMatchObject({
      exitCode: 1,
      gVisor: failed(/runsc/),
      Redis: failed(/not on PATH/),
      git: failed(/not on PATH/),
    });
  });

  test("needs REDIS_URL to answer, and never to evict", async () => {
    const port = await freePort();
    const variables = { REDIS_URL: `redis://127.0.0.1:${port}` };
    expect(await doctor(variables)).toMatchObject({ exitCode: 1, Redis: failed(/ECONNREFUSED/) });

    const flags = `--bind 127.0.0.1 --port ${port} --maxmemory-policy allkeys-lru --save`;
    const redis = bystander("redis-server", [...flags.split(" "), ""]);
    let log = "";
    redis.stdout.on("data", (chunk) => {
      log += chunk;
    });
    await until(() => log.includes("Ready to accept"));
    expect(await doctor(variables)).toMatchObject({ exitCode: 1, Redis: failed(/allkeys-lru/) });
  });
});
