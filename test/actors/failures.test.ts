import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { readdirSync, readFileSync, symlinkSync, writeFileSync } from "node:fs";
import { createServer } from "node:net";
import { join } from "node:path";
import { Redis } from "ioredis";
import { expect, onTestFinished, test, vi } from "vitest";
import { openStore } from "#berth/storage/actors/store";
import { openDatabase } from "#berth/storage/database";
import { at, inState, isAlive, newFolder, open, redisOf, start, startServer } from "./harness.ts";

const job = at("job");
const patiently = { timeout: 20_000, interval: 10 };
const failsWith = (promise, code) => expect(promise).rejects.toMatchObject({ code });

test("after kill -9, Redis is gone and the running step is delivered again", async () => {
  const data = newFolder();
  const server = startServer(data, "step");
  await expect.poll(() => server.lines, patiently).toHaveLength(1);
  const redis = redisOf(server.pid);
  expect(isAlive(redis)).toBe(true);
  await server.kill();
  await expect.poll(() => isAlive(redis), patiently).toBe(false);

  const actors = await open({ data, work: async (_input, { key, attempt }) => ({ key, attempt }) });
  expect((await actors.waitFor(job, inState("idle"))).context.results).toEqual(server.lines);
});

test("kill -9 under load loses no acknowledged event, and doubles no message", async () => {
  const data = newFolder();
  const acknowledged = new Map();
  for (let round = 0; round < 5; round++) {
    const server = startServer(data, "relay");
    await expect.poll(() => server.lines.length, patiently).toBeGreaterThan(200);
    await server.kill();
    for (const { id, value } of server.lines) {
      expect(value).toBeGreaterThan(acknowledged.get(id) ?? -1);
      acknowledged.set(id, value);
    }
  }
  const actors = await open({ data });
  for (const [id, last] of acknowledged) {
    const sent = (await actors.get(at("counter", id))).seq - 1;
    expect(sent).toBeGreaterThan(last);
    const copy = await actors.waitFor(at("counter", `${id}-copy`), (view) => view.seq > sent);
    expect(copy.context.seen).toEqual(Array.from({ length: sent }, (_, index) => index));
  }
});

test("the lock refuses a second holder, and does not pass to a surviving child", async () => {
  const data = newFolder();
  const server = startServer(data, "orphan");
  await expect.poll(() => server.lines, patiently).toHaveLength(1);
  const [{ orphan }] = server.lines;
  onTestFinished(() => void process.kill(orphan));
  await failsWith(open({ data }), "data-in-use");
  await server.kill();

  await open({ data });
  expect(isAlive(orphan)).toBe(true);
  await failsWith(open({ data }), "data-in-use");
  // The refusal in this process has not let go of the lock for others.
  const latecomer = startServer(data, "close");
  expect(await latecomer.exited).toEqual([1, null]);
  expect(latecomer.lines).toEqual([{ refused: "data-in-use" }]);
});

test("after close, nothing keeps the process alive or the folder open", async () => {
  expect(await startServer(newFolder(), "close").exited).toEqual([0, null]);
  await (await open()).close();
  // Deno keeps an epoll and an eventfd of each thread that has loaded a native module.
  const handles = readdirSync("/proc/self/fd").length + (process.versions.deno ? 2 : 0);
  await (await open()).close();
  await expect.poll(() => readdirSync("/proc/self/fd").length).toBeLessThanOrEqual(handles);
  expect(redisOf(process.pid)).toBeUndefined();
});

test("steps go on when Redis is killed or frozen, under a long and odd path", async () => {
  const actors = await open({ data: join(newFolder(), "a b%20?#é".repeat(20)) });
  for (const signal of ["SIGKILL", "SIGSTOP", "SIGKILL"]) {
    const redis = redisOf(process.pid);
    process.kill(redis, signal);
    await start(actors, job, signal);
    if (signal === "SIGSTOP") process.kill(redis, "SIGCONT");
    await actors.waitFor(job, inState("idle"));
  }
  expect((await actors.get(job)).context.results).toEqual(["SIGKILL", "SIGSTOP", "SIGKILL"]);

  process.kill(redisOf(process.pid), "SIGSTOP");
  await start(actors, job);
  await actors.close();
  expect(redisOf(process.pid)).toBeUndefined();
});

test("two data folders share a given Redis, and outlast its flushes", async () => {
  const { url, client } = await startRedis();
  const runtimes = [await open({ redisUrl: url }), await open({ redisUrl: url })];
  const flushing = setInterval(() => client.flushall(), 1);
  const run = async (actors) => {
    for (let index = 0; index < 5; index++) {
      await start(actors, job, index);
      await actors.waitFor(job, inState("idle"));
    }
    return (await actors.get(job)).context.results;
  };
  setTimeout(() => clearInterval(flushing), 200);
  expect(await Promise.all(runtimes.map(run))).toEqual(Array(2).fill([0, 1, 2, 3, 4]));
});

test("a missing or unreachable Redis is named, and the folder stays free", async () => {
  const data = newFolder();
  const { url, stop } = await startRedis();
  await stop();
  await failsWith(open({ data, redisUrl: url }), "redis-failed");
  await failsWith(open({ data, redisUrl: "localhost" }), "invalid-input");

  const bin = newFolder();
  const setpriv = execFileSync("sh", ["-c", "command -v setpriv"], { encoding: "utf8" }).trim();
  symlinkSync(setpriv, join(bin, "setpriv"));
  vi.stubEnv("PATH", bin);
  await expect(open({ data })).rejects.toThrow(/redis-server is not on the PATH/);
  vi.unstubAllEnvs();
  await open({ data });
});

test("on a full disk, senders are told, and a step's result waits for space", async () => {
  const server = startServer(newFolder(), "fullDisk", withSmallDisk);
  expect(await server.exited).toEqual([0, null]);
  expect(server.lines.slice(1)).toEqual([{ refused: "storage-failed" }, { results: ["kept"] }]);
});

test("a generation that has been succeeded cannot write", async () => {
  const database = await openDatabase(newFolder());
  onTestFinished(() => database.close());
  const [old, current] = [
    await openStore(database, new Map()),
    await openStore(database, new Map()),
  ];
  const changes = { turns: [], settled: ["any"], revised: [], parked: [] };
  await failsWith(old.commit(changes), "fenced");
  await failsWith(old.unpark("any"), "fenced");
  await failsWith(old.prune({ before: 0, keep: 0, limit: 1 }), "fenced");
  await current.commit(changes);
});

test("commits that fail do not push events out of the log", async () => {
  const database = await openDatabase(newFolder());
  onTestFinished(() => database.close());
  const store = await openStore(database, new Map());
  const commit = (seq, key) => {
    const record = { seq, at: 1, version: 1, view: "{}", internals: "{}", labels: "[]" };
    const turn = { record, event: "{}", handled: true, key, started: [], ended: [] };
    return store.commit({ turns: [{ address: job, turn }], settled: [], revised: [], parked: [] });
  };
  await commit(1, "first");
  for (let tries = 0; tries < 5; tries++) await failsWith(commit(2, "first"), "storage-failed");
  await commit(2, "second");
  expect(await store.prune({ before: 0, keep: 2, limit: 10 })).toBe(0);
});

test("a newer schema, or a file that is no database, is refused untouched", async () => {
  const data = newFolder();
  const file = join(data, "berth.db");
  const database = await openDatabase(data);
  await database.write([{ sql: "PRAGMA user_version = 999" }]);
  await database.close();
  const bytes = readFileSync(file);
  await failsWith(open({ data, steps: () => expect.unreachable() }), "newer-data");
  expect(readFileSync(file)).toEqual(bytes);

  writeFileSync(file, "notes ".repeat(100));
  await failsWith(open({ data }), "storage-failed");
  expect(readFileSync(file, "utf8")).toBe("notes ".repeat(100));
  await failsWith(open({ data: file }), "data-unusable");
});

/** Runs a command with a 4 MB file system on the folder, in a mount namespace of its own. */
function withSmallDisk(data) {
  const script = 'mount -t tmpfs -o size=4m tmpfs "$0" && exec "$@"';
  return ["unshare", "--map-root-user", "--mount", "sh", "-c", script, data];
}

async function startRedis() {
  const probe = createServer().listen(0, "127.0.0.1");
  await once(probe, "listening");
  const { port } = probe.address();
  await once(probe.close(), "close");
  const options = ["--bind", "127.0.0.1", "--port", String(port), "--save", ""];
  const child = spawn("redis-server", options, { cwd: newFolder(), stdio: "ignore" });
  const url = `redis://127.0.0.1:${port}`;
  const client = new Redis(url).on("error", () => {});
  const stop = async () => {
    client.disconnect();
    if (child.kill("SIGKILL")) await once(child, "exit");
  };
  onTestFinished(stop);
  await client.ping();
  return { url, client, stop };
}
